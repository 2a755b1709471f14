//! Each fault is foreseen, its rollout does fail, and its corrected twin is quiet and succeeds.

use serde_json::{Value, json};

use super::fixtures::*;
use super::nodes::Nodes;
use crate::support::{Outcome, Server, eventually};

/// One component, in a namespace of its own.
struct Case {
    name: &'static str,
    says: &'static [&'static str],
    /// It is applied first, and stays.
    setting: Vec<Value>,
    /// It is applied first, and the others take its place.
    earlier: Vec<Value>,
    wrong: Vec<Value>,
    right: Vec<Value>,
}

fn case(
    name: &'static str,
    says: &'static [&'static str],
    setting: &[Value],
    wrong: Value,
    right: Value,
) -> Case {
    Case {
        name,
        says,
        setting: setting.to_vec(),
        earlier: Vec::new(),
        wrong: vec![wrong],
        right: vec![right],
    }
}

/// The server reads its admission policies only once a second.
fn await_policy(server: &Server, case: &Case) {
    if !(case.setting.iter()).any(|it| it["kind"] == "ValidatingAdmissionPolicy") {
        return;
    }
    let pod = json!({"spec": case.wrong[0]["spec"]["template"]["spec"]});
    let file = server.home().path("probe.yaml");
    std::fs::write(&file, stream(&[object("v1", "Pod", "probe", pod)])).unwrap();
    let probe = format!(
        "create --dry-run=server -n NAMESPACE-{} -f {file:?}",
        case.name
    );
    eventually("the policy is in force", || {
        let answer = Outcome::of(&mut server.command("kubectl", &probe));
        answer.stderr.contains("ValidatingAdmissionPolicy")
    });
}

fn hold_against_the_truth(server: &Server, check: &str, cases: &[Case]) {
    let project = server.project("");
    let publish = |objects: fn(&Case) -> &[Value], settings: &str| {
        let blocks = cases.iter().map(|case| {
            let all = [
                &[config_map("filler", "")],
                &case.setting[..],
                objects(case),
            ]
            .concat();
            let namespace = format!("{}-{}", server.namespace, case.name);
            project.write(
                &format!("{}.yaml", case.name),
                stream(&all).replace("OWN", &namespace),
            );
            manifests(case.name, settings).replace("NAMESPACE", &namespace)
        });
        server.configure(&project, &blocks.collect::<String>());
    };
    publish(|it| &it.earlier, "");
    project.succeeds(APPLY);
    for case in cases {
        await_policy(server, case);
    }
    publish(|it| &it.right, "");
    assert_finds(&project, &[]);

    publish(|it| &it.wrong, "");
    let starts = Vec::from_iter(cases.iter().map(|it| format!("{check} {} ", it.name)));
    let expected = Vec::from_iter(
        starts
            .iter()
            .zip(cases)
            .map(|(start, it)| [&[start.as_str()], it.says].concat()),
    );
    assert_finds(
        &project,
        &Vec::from_iter(expected.iter().map(Vec::as_slice)),
    );
    project
        .run("cluster plan")
        .exits(i32::from(check == "PodRefused"))
        .says("stack.hcl:");

    publish(
        |it| &it.wrong,
        &format!("ignore_checks = [\"{check}\"]\n timeout = \"8s\""),
    );
    assert_finds(&project, &[]);
    let failed = project.fails(&format!("{APPLY} --output json")).json();
    for outcome in failed["results"][0]["outcomes"].as_array().unwrap() {
        assert_eq!(outcome["outcome"], "Failed", "{outcome}");
    }

    publish(|it| &it.right, "");
    project.succeeds(APPLY);
    assert_settled(&project);
}

#[test]
#[ignore = "long"]
fn long_pods_that_the_server_refuses() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let web = |container, pod| workload("web", &nodes.image("1"), container, pod);
    let plain = || web(none(), none());
    let account = object("v1", "ServiceAccount", "runner", none());
    let range = |rule| {
        object(
            "v1",
            "LimitRange",
            "range",
            json!({"spec": {"limits": [with(json!({"type": "Container"}), rule)]}}),
        )
    };
    let limited = |cpu| json!({"resources": {"limits": {"cpu": cpu}}});
    let scope =
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "OWN"}}});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let validation =
        json!({"expression": "!has(object.spec.hostname)", "message": "no hostnames here"});
    let policy = [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        (
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "OWN", "validationActions": ["Deny"], "matchResources": scope}),
        ),
    ]
    .map(|(kind, spec)| {
        object(
            "admissionregistration.k8s.io/v1",
            kind,
            "OWN",
            json!({"spec": spec}),
        )
    });
    let cases = [
        case(
            "security",
            &["violates PodSecurity"],
            &[enforcing("OWN", "restricted")],
            plain(),
            web(confined(), none()),
        ),
        case(
            "account",
            &["ServiceAccount", "did you mean `runner`?"],
            &[account],
            web(none(), json!({"serviceAccountName": "runer"})),
            web(none(), json!({"serviceAccountName": "runner"})),
        ),
        case(
            "priority",
            &["PriorityClass urgent"],
            &[],
            web(none(), json!({"priorityClassName": "urgent"})),
            plain(),
        ),
        case(
            "runtime",
            &["RuntimeClass sandbox"],
            &[],
            web(none(), json!({"runtimeClassName": "sandbox"})),
            plain(),
        ),
        case(
            "range",
            &["maximum cpu usage"],
            &[range(json!({"max": {"cpu": "200m"}}))],
            web(limited("1"), none()),
            web(limited("100m"), none()),
        ),
        case(
            "unstated",
            &["must specify requests.cpu"],
            &[quota("1")],
            plain(),
            web(asking("10m"), none()),
        ),
        case(
            "large",
            &["one pod needs 2 of requests.cpu"],
            &[quota("1")],
            web(asking("2"), none()),
            web(asking("10m"), none()),
        ),
        case(
            "policy",
            &["no hostnames here"],
            &policy,
            web(none(), json!({"hostname": "web"})),
            plain(),
        ),
        Case {
            wrong: vec![
                enforcing("OWN", "baseline"),
                web(none(), json!({"hostPID": true})),
            ],
            right: vec![enforcing("OWN", "baseline"), plain()],
            ..case(
                "labelled",
                &["will enforce", "a namespace of the host"],
                &[],
                none(),
                none(),
            )
        },
        Case {
            wrong: vec![
                range(json!({"default": {"cpu": "100m"}})),
                web(asking("200m"), none()),
            ],
            right: vec![
                range(json!({"default": {"cpu": "100m"}})),
                web(asking("50m"), none()),
            ],
            ..case(
                "defaulted",
                &["request of 0.2", "limit of 0.1"],
                &[],
                none(),
                none(),
            )
        },
    ];
    hold_against_the_truth(&server, "PodRefused", &cases);
}

#[test]
#[ignore = "long"]
fn long_rollouts_that_a_quota_stops() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let web = |tag, spec| {
        with(
            workload("web", &nodes.image(tag), asking("400m"), none()),
            json!({"spec": spec}),
        )
    };
    let in_place = json!({"replicas": 2, "strategy": {"rollingUpdate": {"maxUnavailable": 1}}});
    let once = |cpu| batch("once", &nodes.image("1"), asking(cpu), none());
    let cases = [
        case(
            "replicas",
            &["3 replicas", "to 1.2", "allows 1"],
            &[quota("1")],
            web("1", json!({"replicas": 3})),
            web("1", json!({"replicas": 2})),
        ),
        Case {
            earlier: vec![web("1", json!({"replicas": 2}))],
            ..case(
                "surge",
                &["extra pod", "maxUnavailable"],
                &[quota("1")],
                web("2", json!({"replicas": 2})),
                web("2", in_place),
            )
        },
        case(
            "job",
            &["Job", "to 1.1"],
            &[quota("1"), web("1", none())],
            once("700m"),
            once("100m"),
        ),
    ];
    hold_against_the_truth(&server, "QuotaExceeded", &cases);
}

#[test]
#[ignore = "long"]
fn long_references_to_what_is_not_there() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let web = |container, pod| workload("web", &nodes.image("1"), container, pod);
    let mounting = |volume| {
        web(
            json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}),
            json!({"volumes": [with(json!({"name": "data"}), volume)]}),
        )
    };
    let login = [secret("login", json!({"password": "hunter2"}))];
    let once = |name| batch("once", &nodes.image("1"), env_from(name), none());
    let cases = [
        case(
            "env",
            &["ConfigMap", "did you mean `settings`?"],
            &[config_map("settings", "")],
            web(env_from("setings"), none()),
            web(env_from("settings"), none()),
        ),
        case(
            "key",
            &["the key `pasword`", "did you mean `password`?"],
            &login,
            web(env_of("login", "pasword"), none()),
            web(env_of("login", "password"), none()),
        ),
        case(
            "volume",
            &["Secret", "/logins"],
            &login,
            mounting(json!({"secret": {"secretName": "logins"}})),
            mounting(json!({"secret": {"secretName": "login"}})),
        ),
        case(
            "claim",
            &["PersistentVolumeClaim"],
            &[],
            mounting(json!({"persistentVolumeClaim": {"claimName": "data"}})),
            mounting(json!({"emptyDir": {}})),
        ),
        case("job", &["Job"], &[], once("absent"), once("filler")),
    ];
    hold_against_the_truth(&server, "MissingReference", &cases);
}

#[test]
#[ignore = "long"]
fn long_pods_that_fit_no_node() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let tagged = |tag, container, pod| workload("web", &nodes.image(tag), container, pod);
    let web = |pod| tagged("1", none(), pod);
    let zone = |name| json!({"nodeSelector": {"zone": name}});
    let tolerant = json!({"tolerations": [{"key": "dedicated", "value": "batch"}]});
    let affine = |operator| {
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": operator}]}]});
        web(
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}),
        )
    };
    let rule = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}});
    let spread = |tag, pod, spec| {
        with(
            tagged(tag, none(), with(apart.clone(), pod)),
            json!({"spec": spec}),
        )
    };
    let two = || json!({"replicas": 2});
    let cases = [
        case(
            "selector",
            &["zone=naer", "did you mean `near`?"],
            &[],
            web(zone("naer")),
            web(zone("near")),
        ),
        case(
            "taint",
            &["the taint dedicated"],
            &[],
            web(zone("far")),
            web(with(zone("far"), tolerant.clone())),
        ),
        case(
            "affinity",
            &["node affinity"],
            &[],
            affine("DoesNotExist"),
            affine("Exists"),
        ),
        case(
            "size",
            &["cpu request is 5, and a node has 4"],
            &[],
            tagged("1", asking("5"), none()),
            tagged("1", asking("100m"), none()),
        ),
        case(
            "apart",
            &["all 2 pods"],
            &[],
            spread("1", none(), two()),
            spread("1", none(), none()),
        ),
        Case {
            earlier: vec![spread("1", none(), none())],
            ..case(
                "surge",
                &["the extra pod"],
                &[],
                spread("2", none(), none()),
                spread(
                    "2",
                    none(),
                    json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}),
                ),
            )
        },
    ];
    hold_against_the_truth(&server, "Unschedulable", &cases);
}

#[test]
fn images_that_the_registry_lacks() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let web = |tag| workload("web", &nodes.image(tag), none(), none());
    let cases = [
        case(
            "tag",
            &["app:arn", "did you mean `arm`?"],
            &[],
            web("arn"),
            web("1"),
        ),
        case(
            "architecture",
            &["built for arm64, and its nodes are amd64"],
            &[],
            web("arm"),
            web("2"),
        ),
    ];
    hold_against_the_truth(&server, "ImageNotFound", &cases);
}

#[test]
fn a_hook_needs_what_its_release_makes_only_afterwards() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server.project(&release("app", "app", "timeout = \"6s\""));
    let migrate = hook(
        batch("migrate", &nodes.image("1"), env_from("settings"), none()),
        "pre-install",
        &[],
    );
    write_chart(
        &project,
        "app",
        "1.0.0",
        &stream(&[migrate.clone(), config_map("settings", "")]),
    );
    assert_finds(
        &project,
        &[&["MissingReference app", "only after this hook has run"]],
    );
    project.fails(APPLY).says("CreateContainerConfigError");

    let early = hook(
        config_map("settings", ""),
        "pre-install",
        &[("weight", "-1")],
    );
    write_chart(&project, "app", "1.0.0", &stream(&[migrate, early]));
    server.configure(&project, &release("app", "app", ""));
    assert_finds(&project, &[]);
    project.succeeds(APPLY);
}
