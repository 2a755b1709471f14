//! A catalog entry whose shortest block would expose or lose something is refused.

use super::stack;

#[test]
fn what_would_be_open_to_all_must_be_asked_for() {
    let dex = |kind: &str| {
        format!(
            "component \"dex\" {{\n ingress_host = \"dex.example.com\"\n connector \"{kind}\" {{\n client_id = \"id\"\n client_secret = \"not-a-real-one\"\n@\n}}\n}}"
        )
    };
    let prometheus = "component \"prometheus-operator\" {\n prometheus_ingress_host = \"prometheus.example.com\"\n@\n}";
    for (block, refusal, remedy) in [
        (
            &*dex("github"),
            "every GitHub user",
            "organizations = { example = [] }",
        ),
        (
            &dex("github"),
            "every GitHub user",
            "extra_config = { hostName = \"git.example.com\" }",
        ),
        (
            &dex("google"),
            "every Google account",
            "hosted_domains = [\"example.com\"]",
        ),
        (prometheus, "with no login", "prometheus_public = true"),
        (
            "component \"rook\" {}\ncomponent \"rook-ceph\" {\n@\n}",
            "`device_filter`",
            "device_filter = \"^sdb\"",
        ),
    ] {
        stack(&block.replace('@', ""))
            .fails("validate")
            .says(refusal);
        stack(&block.replace('@', remedy)).succeeds("validate");
    }
}

#[test]
fn velero_sends_checksums_only_to_s3_itself() {
    for (store, expected) in [
        ("", None),
        ("s3_url = \"https://s3.example.com\"", Some("")),
    ] {
        let project = stack(&format!(
            "component \"velero\" {{\n provider = \"aws\"\n bucket = \"backups\"\n region = \"home\"\n{store}\n}}"
        ));
        let stack = super::load(&project);
        let velero = stack.clusters[0].component("velero").unwrap();
        let values = &velero.release.as_ref().unwrap().values;
        let config = &values["configuration"]["backupStorageLocation"][0]["config"];
        assert_eq!(config["region"], "home");
        assert_eq!(config["checksumAlgorithm"].as_str(), expected);
    }
}
