# The stores that `secret()` reads, each through its own program. A block's labels are its schemes.
#
#   program, arguments, environment            what to run; addresses that give one command share one run
#   parameters                                 the names that may follow the `?`
#   document, keys                             the secret, and the path to one value in it; by default what follows the `#`
#   when_missing, when_logged_out, when_down   patterns for the program's error messages
#   example, login                             what an error offers as a remedy
#
# A block's settings are evaluated from top to bottom, and each sees those above it. They also see the parts of
# the address SCHEME://PATH?QUERY#/KEY/KEY as `scheme`, `path`, `query` and `fragment`, and the environment as `variables`.
# `document` comes last, and sees what the program has printed as `output`.

store "vault" "openbao" {
  program    = scheme == "vault" ? "vault" : "bao"
  example    = "${scheme}://secret/shop#/password"
  parameters = ["address", "namespace", "version", "token_env", "token_file"]

  # With no `#/key`, the path ends with the key.
  entry = length(fragment) == 0 ? dirname(path) : path
  keys  = length(fragment) == 0 ? [basename(path)] : fragment
  # `kv get` would add a second `data/`.
  is_api_path = can(regex("^[^/]+/data/", entry))
  arguments = concat(
    is_api_path ? ["read"] : ["kv", "get"],
    ["-format=json"],
    [for name in ["address", "namespace"] : "-${name}=${query[name]}" if can(query[name])],
    can(query.version) && !is_api_path ? ["-version=${query.version}"] : [],
    [entry],
    can(query.version) && is_api_path ? ["version=${query.version}"] : [],
  )
  environment = merge(
    can(query.token_env) ? { "${upper(program)}_TOKEN" = lookup(variables, query.token_env, "") } : {},
    can(query.token_file) ? { "${upper(program)}_TOKEN" = trimspace(file(query.token_file)) } : {},
  )

  when_missing    = "No value found at"
  when_logged_out = "permission denied|invalid token|missing client token"
  when_down       = "dial tcp|deadline exceeded|is sealed"
  login           = "run `${program} login`, or set ${upper(program)}_TOKEN"

  # Version 2 of the key-value engine puts the keys one level down.
  document = [for it in [jsondecode(output).data] : [it, try(it.data, null)][can(it.metadata.created_time) ? 1 : 0]][0]
}

store "awssecrets" {
  program    = "aws"
  example    = "awssecrets://shop/database#/password"
  parameters = ["region", "profile", "version_stage", "version_id"]

  arguments = concat(
    ["secretsmanager", "get-secret-value", "--output=json", "--secret-id=${path}"],
    [for name, value in query : "--${replace(name, "_", "-")}=${value}"],
  )
  environment = { AWS_PAGER = "", AWS_CLI_AUTO_PROMPT = "off" }

  when_missing    = "ResourceNotFoundException"
  when_logged_out = "(?i)expired|credentials|AccessDenied|security token|UnrecognizedClient|SSO"
  when_down       = "Could not connect|timeout on endpoint"
  login           = "run `aws sso login`, or set AWS_PROFILE"

  document = try(jsondecode(output).SecretString, base64decode(jsondecode(output).SecretBinary))
}

store "awsssm" {
  program    = "aws"
  example    = "awsssm://shop/database/password"
  parameters = ["region", "profile", "version", "mode", "recursive"]

  # Otherwise the keys name a parameter below the path.
  is_one_document = lookup(query, "mode", "") == "singleparam"
  name            = "/${trimprefix(join("/", concat([path], is_one_document ? [] : fragment)), "/")}"
  keys            = is_one_document ? fragment : []
  arguments = concat(
    ["ssm", "get-parameter", "--output=json", "--with-decryption"],
    ["--name=${name}${can(query.version) ? ":${query.version}" : ""}"],
    [for name in ["region", "profile"] : "--${name}=${query[name]}" if can(query[name])],
  )
  environment = { AWS_PAGER = "", AWS_CLI_AUTO_PROMPT = "off" }

  when_missing    = "Parameter(Version)?NotFound"
  when_logged_out = "(?i)expired|credentials|AccessDenied|security token|UnrecognizedClient|SSO"
  when_down       = "Could not connect|timeout on endpoint"
  login           = "run `aws sso login`, or set AWS_PROFILE"

  document = jsondecode(output).Parameter.Value
}

store "gcpsecrets" {
  program    = "gcloud"
  example    = "gcpsecrets://my-project/database-password"
  parameters = ["version", "trim_nl"]

  # With any `--format`, gcloud would copy the secret into its log file.
  arguments = concat(
    ["secrets", "versions", "access", "--quiet", "--secret=${basename(path)}"],
    strcontains(path, "/") ? ["--project=${dirname(path)}"] : [],
    [replace(lookup(query, "version", "latest"), "/^-+/", "")],
  )

  when_missing    = "NOT_FOUND"
  when_logged_out = "auth login|PERMISSION_DENIED|UNAUTHENTICATED"
  when_down       = "ConnectionError|UNAVAILABLE"
  login           = "run `gcloud auth login`"

  document = lookup(query, "trim_nl", "") == "true" ? trimsuffix(output, "\n") : output
}

store "azurekeyvault" {
  program    = "az"
  example    = "azurekeyvault://my-vault/database-password"
  parameters = []

  vault     = split("/", path)[0]
  host      = strcontains(vault, ".") ? vault : "${vault}.vault.azure.net"
  arguments = ["keyvault", "secret", "show", "--output=json", "--id=https://${host}/secrets${trimprefix(path, vault)}"]

  when_missing    = "SecretNotFound"
  when_logged_out = "az login|AADSTS|Forbidden|Unauthorized"
  when_down       = "Failed to (establish|resolve)|Max retries exceeded"
  login           = "run `az login`"

  document = jsondecode(output).value
}

store "op" {
  program    = "op"
  example    = "op://my-vault/database/password"
  parameters = []

  arguments = ["read", "--no-newline", "op://${path}"]

  when_missing    = "isn't an item|isn't a vault|does not have a field"
  when_logged_out = "(?i)not (currently )?signed in|session expired|no accounts configured|unauthorized"
  when_down       = "dial tcp|no such host"
  login           = "run `op signin`, or set OP_SERVICE_ACCOUNT_TOKEN"

  document = output
}
