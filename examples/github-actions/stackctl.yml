# Rehearses, plans and previews a pull request. On merge, it applies that plan and no other.
# With `after = ["staging"]` in production's block, the apply promotes the change from one to the other.
# Copy it to .github/workflows/. docs/guides/ci.md says what to set up.
name: stackctl

on:
  pull_request:
    types: [opened, reopened, synchronize, closed]
    branches: [main]

env:
  GH_TOKEN: ${{ github.token }}
  GH_REPO: ${{ github.repository }}
  PULL_REQUEST: ${{ github.event.pull_request.number }}
  # The URL of a release's archive for Linux, and its checksum. Set both as repository variables.
  STACKCTL_ARCHIVE: ${{ vars.STACKCTL_ARCHIVE }}
  STACKCTL_SHA256: ${{ vars.STACKCTL_SHA256 }}
  # Each of the stack's variables that is no secret goes here, as in `STACKCTL_VAR_context: production`.

defaults:
  run:
    # The stack's folder.
    working-directory: .

jobs:
  # It gets no credentials, so it also runs for a pull request from a fork.
  rehearse:
    if: github.event.action != 'closed'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      # The pull request's trial merge, and its parents. The first of those is main.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/cache@v4
        with:
          key: stackctl-${{ env.STACKCTL_SHA256 }}
          path: ~/.cache/stackctl

      - name: Install stackctl and its tools
        run: |
          cd "$RUNNER_TEMP"
          curl --fail --silent --show-error --location --output stackctl.tar.gz "$STACKCTL_ARCHIVE"
          sha256sum --check <<<"$STACKCTL_SHA256  stackctl.tar.gz"
          tar -xzf stackctl.tar.gz --strip-components 1
          echo "$PWD/bin" >>"$GITHUB_PATH"
          bin/stackctl tools install --confirm

      - name: Rehearse the change, with the flags of the apply
        run: stackctl cluster rehearse --from HEAD^1 --confirm --prune

  run:
    # A pull request from a fork gets no secrets, and one that is closed unmerged changes nothing.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository &&
      (github.event.action != 'closed' || github.event.pull_request.merged)
    name: ${{ github.event.pull_request.merged && 'apply' || 'plan' }}
    runs-on: ubuntu-latest
    # Each environment has its own identity. That of `plan` can change nothing.
    environment: ${{ github.event.pull_request.merged && 'apply' || 'plan' }}
    concurrency: stackctl-${{ github.event.pull_request.merged && 'apply' || github.event.pull_request.number }}
    permissions:
      contents: read
      pull-requests: write
      # Lets the job prove to a cloud which repository it runs for, so that no key is stored.
      id-token: write
    steps:
      # For an open pull request this is its trial merge, and for a merged one the result.
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/cache@v4
        with:
          key: stackctl-${{ env.STACKCTL_SHA256 }}
          path: ~/.cache/stackctl

      - name: Install stackctl and its tools
        run: |
          cd "$RUNNER_TEMP"
          curl --fail --silent --show-error --location --output stackctl.tar.gz "$STACKCTL_ARCHIVE"
          sha256sum --check <<<"$STACKCTL_SHA256  stackctl.tar.gz"
          tar -xzf stackctl.tar.gz --strip-components 1
          echo "$PWD/bin" >>"$GITHUB_PATH"
          bin/stackctl tools install --confirm

      # Each login runs if its repository variables are set. Delete those that you do not need.
      - name: Log in to AWS
        if: vars.AWS_ROLE_ARN != ''
        uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          # An upgrade can outlast the default of one hour. The role must allow sessions of this length.
          role-duration-seconds: 14400

      - name: Log in to Azure
        if: vars.AZURE_CLIENT_ID != ''
        uses: azure/login@v2
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}

      - name: Set up Terraform and kubelogin for Azure
        if: vars.AZURE_CLIENT_ID != ''
        env:
          CLIENT: ${{ vars.AZURE_CLIENT_ID }}
          TENANT: ${{ vars.AZURE_TENANT_ID }}
          SUBSCRIPTION: ${{ vars.AZURE_SUBSCRIPTION_ID }}
        run: |
          printf '%s\n' ARM_USE_OIDC=true "ARM_CLIENT_ID=$CLIENT" "ARM_TENANT_ID=$TENANT" "ARM_SUBSCRIPTION_ID=$SUBSCRIPTION" >>"$GITHUB_ENV"
          sudo az aks install-cli
          # The CLI can trade the job's proof for tokens only in its first minutes, so get the API's now.
          az account get-access-token --resource 6dae42f8-4368-4678-94ff-3960e28e3630 --output none

      - name: Log in to Google Cloud
        if: vars.GOOGLE_IDENTITY_PROVIDER != ''
        uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GOOGLE_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GOOGLE_SERVICE_ACCOUNT }}

      - name: Install GKE's login program
        if: vars.GOOGLE_IDENTITY_PROVIDER != ''
        uses: google-github-actions/setup-gcloud@v3
        with:
          install_components: gke-gcloud-auth-plugin

      # For self-managed clusters.
      - name: Set up a kubeconfig
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
        run: |
          (umask 077 && printf '%s\n' "$CONTENT" >"$RUNNER_TEMP/kubeconfig")
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"

      - name: Apply the plan that was posted last, to each cluster in its turn
        id: apply
        if: github.event.pull_request.merged
        shell: bash
        run: |
          # A plan's last line holds its digest. Only this workflow's own comments count.
          digest=$(
            gh api --paginate "repos/$GH_REPO/issues/$PULL_REQUEST/comments" \
              --jq '.[] | select(.user.login == "github-actions[bot]") | .body | select(startswith("<!-- stackctl -->"))
                | (capture("\nDigest: .(?<digest>[0-9a-f]{32}).\\s*\\z").digest // "")' |
              tail -n 1
          )
          stackctl cluster apply --all-clusters --confirm --prune --expect-plan "${digest:?the last plan failed, or none was posted}"

      # After an apply that failed, this posts what is left to do. Review that, and run the job again.
      - name: Plan, and post the plan
        if: ${{ !cancelled() && (!github.event.pull_request.merged || steps.apply.outcome == 'failure') }}
        shell: bash
        run: |
          status=0
          stackctl cluster plan --all-clusters --output markdown >"$RUNNER_TEMP/plan.md" 2>"$RUNNER_TEMP/log" || status=$?
          cat "$RUNNER_TEMP/log"
          {
            echo '<!-- stackctl -->'
            if ((status == 0)); then
              cat "$RUNNER_TEMP/plan.md"
            else
              echo "**The plan failed.** [The run]($GITHUB_SERVER_URL/$GH_REPO/actions/runs/$GITHUB_RUN_ID) ends with:"
              echo
              # Indented, it stays text whatever it holds.
              tail -n 60 "$RUNNER_TEMP/log" | cut -c 1-500 | sed 's/^/    /'
            fi
          } >"$RUNNER_TEMP/comment.md"
          gh api --silent "repos/$GH_REPO/issues/$PULL_REQUEST/comments" --field "body=@$RUNNER_TEMP/comment.md"
          exit "$status"

  # The stack in the folder preview/, in a cluster that all pull requests share.
  preview:
    if: vars.PREVIEWS == 'true' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    environment: preview
    concurrency: stackctl-preview-${{ github.event.pull_request.number }}
    permissions:
      contents: read
    steps:
      # The branch itself, since a pull request that is closed has no trial merge.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false

      - uses: actions/cache@v4
        with:
          key: stackctl-${{ env.STACKCTL_SHA256 }}
          path: ~/.cache/stackctl

      - name: Install stackctl and its tools
        run: |
          cd "$RUNNER_TEMP"
          curl --fail --silent --show-error --location --output stackctl.tar.gz "$STACKCTL_ARCHIVE"
          sha256sum --check <<<"$STACKCTL_SHA256  stackctl.tar.gz"
          tar -xzf stackctl.tar.gz --strip-components 1
          echo "$PWD/bin" >>"$GITHUB_PATH"
          bin/stackctl tools install --confirm

      - name: Set up a kubeconfig
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
        run: |
          (umask 077 && printf '%s\n' "$CONTENT" >"$RUNNER_TEMP/kubeconfig")
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"

      - name: Make or update the preview
        if: github.event.action != 'closed'
        run: stackctl cluster apply --config preview --var "pull_request=$PULL_REQUEST" --confirm --prune --allow-replace

      - name: Remove the preview, with its namespace
        if: github.event.action == 'closed'
        run: stackctl cluster destroy --config preview --var "pull_request=$PULL_REQUEST" --confirm --delete-data
