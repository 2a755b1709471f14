fn main() {
    // `include_dir!` cannot tell Cargo about files that are added later.
    for folder in ["assets", "components", "platforms"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
