# shellcheck shell=bash
# Takes another controller out of etcd. etcd refuses for some seconds after its members change.
member_is_gone() {
  local members
  ask_etcd v3/cluster/member/remove --data "{\"ID\": \"$MEMBER\"}" >/dev/null || true
  members=$(ask_etcd v3/cluster/member/list --data '{}') && [[ $members != *"\"ID\":\"$MEMBER\""* ]]
}

await 120 "etcd to remove the member" member_is_gone
await 300 "etcd to be healthy" etcd_is_healthy
await 300 "the API server to be ready" api_is_ready
