component "quota" {
  source    = "manifests"
  namespace = "shop"
  files     = ["example/*.yaml.tera"]
  values    = { pods = 20 }
}
