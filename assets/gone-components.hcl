# lokoctl's components whose software is gone, each with what replaces it.
azure-arc-onboarding        = "connect the cluster with `az connectedk8s connect`"
experimental-istio-operator = "Istio retired its operator; install its `base` and `istiod` charts with source = \"helm\""
experimental-linkerd        = "Linkerd publishes only edge releases now; install its `linkerd-crds` and `linkerd-control-plane` charts with source = \"helm\""
gangway                     = "use kubelogin (`kubectl oidc-login`), with a public `client` in the dex component"
istio-operator              = "Istio retired its operator; install its `base` and `istiod` charts with source = \"helm\""
linkerd                     = "Linkerd publishes only edge releases now; install its `linkerd-crds` and `linkerd-control-plane` charts with source = \"helm\""
