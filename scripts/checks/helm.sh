# shellcheck shell=bash
# The chart installs, upgrades and rolls back on a real API server. That server starts no pods, so this script runs
# each container's arguments and environment with the local binary, and reports the hook's success as a cluster would.

need kubernetes postgres nats
binary=$(build)
export KUBECONFIG=${scratch:?}/kubeconfig HELM_CACHE_HOME=$scratch/helm KUBECACHEDIR=$scratch/kube

start_api_server() {
    local etcd peer port token
    etcd=http://127.0.0.1:$(free_port) peer=http://127.0.0.1:$(free_port) port=$(free_port) token=$(random_hex)
    openssl genrsa -out "$scratch/accounts.key" 2048 2>/dev/null
    echo "$token,admin,admin,system:masters" >"$scratch/tokens.csv"
    background etcd etcd --data-dir "$scratch/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
        --listen-peer-urls "$peer"
    background api kube-apiserver --etcd-servers "$etcd" --bind-address 127.0.0.1 --secure-port "$port" \
        --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
        --cert-dir "$scratch/certs" --token-auth-file "$scratch/tokens.csv" --authorization-mode RBAC \
        --service-account-key-file "$scratch/accounts.key" --service-account-signing-key-file "$scratch/accounts.key" \
        --service-account-issuer check
    wait_for "the API server's certificate" test -s "$scratch/certs/apiserver.crt"
    {
        kubectl config set-cluster check --server "https://127.0.0.1:$port" --certificate-authority "$scratch/certs/apiserver.crt"
        kubectl config set-credentials admin --token "$token"
        kubectl config set-context check --cluster check --user admin --namespace goals
        kubectl config use-context check
    } >/dev/null
    wait_for "the API server" kubectl get --raw /readyz
    kubectl create namespace goals
    kubectl label namespace goals pod-security.kubernetes.io/{enforce,warn}=restricted
}

stack_value() { sed -n "s/.*\"$1\": \"\(.*\)\".*/\1/p" "$scratch/data/stack.json"; }

# Replaces this shell with the container of a job or a deployment, on loopback ports.
# shellcheck disable=SC2016 # Go templates
exec_container() {
    local template='{{with index .spec.template.spec.containers 0}}' name key value arguments
    while read -r name key value; do
        [[ $key == - ]] || value=$(kubectl get secret goalpost -o "go-template={{with index .data \"$key\"}}{{base64decode .}}{{end}}")
        export "$name=$value"
    done < <(kubectl get "$1" -o "go-template=$template"'{{range .env}}{{.name}} {{if .value}}- {{.value}}{{else}}{{.valueFrom.secretKeyRef.key}}{{end}}{{"\n"}}{{end}}{{end}}')
    read -ra arguments <<<"$(kubectl get "$1" -o "go-template=$template{{range .args}}{{.}} {{end}}{{end}}")"
    GOALPOST_LISTEN=127.0.0.1:0 GOALPOST_OPERATIONS_LISTEN=127.0.0.1:${2:-0} exec "$binary" "${arguments[@]}"
}

complete_hook() {
    local job=job/goalpost-migrate now condition
    wait_for "the migration hook" kubectl get "$job"
    (exec_container "$job")
    now=$(date -u +%FT%TZ) condition='"status": "True", "reason": "CompletionsReached"'
    kubectl patch "$job" --subresource status --type merge --patch "{\"status\": {\"succeeded\": 1, \"startTime\": \"$now\",
        \"completionTime\": \"$now\", \"conditions\": [{\"type\": \"SuccessCriteriaMet\", $condition}, {\"type\": \"Complete\", $condition}]}}"
}

release() {
    step "helm $1"
    background helm helm "$@" --timeout 2m
    complete_hook
    wait "$!" || die "helm failed: $(cat "$scratch/helm.log")"
    if grep 'would violate' "$scratch/helm.log"; then die "a pod is not restricted"; fi
}

expect() {
    local found
    found=$(kubectl get "$1" -o "jsonpath=$2")
    [[ $found == "$3" ]] || die "$1 has $2 = $found, not $3"
}

required=(--set image.repository=goalpost --set secrets.name=goalpost)
helm lint --strict helm/goalpost "${required[@]}"
for mistake in gateway.replicas=-1 gatewy.replicas=1 logLevel=loud secrets.name= ingress.enabled=true; do
    if helm template helm/goalpost "${required[@]}" --set "$mistake" >/dev/null 2>&1; then die "the chart took $mistake"; fi
done

background stack "$binary" up --data-dir "$scratch/data" --listen 127.0.0.1:0
start_api_server
wait_for "Postgres and NATS" test -s "$scratch/data/stack.json"
kubectl create secret generic goalpost --from-env-file <(printf '%s\n' "database-url=$(stack_value database_url)" \
    "nats-url=$(stack_value nats_url)" "admin-token=$(stack_value admin_token)")
kubectl apply --warnings-as-errors --filename helm/trial.yaml
# The Prometheus operator's kind, without its schema.
kubectl create --filename - <<'YAML'
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: servicemonitors.monitoring.coreos.com }
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: { plural: servicemonitors, kind: ServiceMonitor }
  versions:
    - name: v1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
YAML

release install goalpost helm/goalpost "${required[@]}"
expect deployment/goalpost-driver '{.spec.replicas}' 2

release upgrade goalpost helm/goalpost --reuse-values --set driver.replicas=3 --set migrate.partitions=64 \
    --set "verifier.url=http://127.0.0.1:$(free_port)/v1" --set verifier.model=none --set verifier.autoscaling.enabled=true \
    --set "tracing.endpoint=http://127.0.0.1:$(free_port)" --set serviceMonitor.enabled=true \
    --set ingress.enabled=true --set ingress.host=goals.example --set ingress.tlsSecretName=tls \
    --set-json 'networkPolicy.egress=[{"ports": [{"port": 5432}]}]' --set-json 'image.pullSecrets=[{"name": "pull"}]'
expect deployment/goalpost-driver '{.spec.replicas}' 3
expect hpa/goalpost-verifier '{.spec.maxReplicas}' 20
kubectl get ingress/goalpost servicemonitor/goalpost networkpolicy/goalpost pdb/goalpost-gateway

for component in gateway driver verifier; do
    port=$(free_port)
    background "$component" exec_container "deployment/goalpost-$component" "$port"
    wait_for "the $component's readiness probe" local_curl "http://127.0.0.1:$port/readyz"
done

step "helm rollback"
helm rollback goalpost 1
expect deployment/goalpost-driver '{.spec.replicas}' 2
[[ -z $(kubectl get ingress,hpa -o name) ]] || die "the rollback left the upgrade's objects"
helm history goalpost
helm uninstall goalpost
