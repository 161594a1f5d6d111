#!/usr/bin/env bash
# sbatch --nodes=4 --cpus-per-task=32 --time=4:00:00 run.sbatch SPEC.toml STORE.db [FLAG...]
# Submit with `skerry` and `ray` on PATH, from a file system that all nodes share.
#SBATCH --job-name=skerry
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
spec=$1 store=$2

# USR1 is the time-limit warning, and scancel sends TERM. Both save the run; only USR1 requeues.
run_pid='' time_limit_near='' cancelled=''
stop_run() { [[ -z $run_pid ]] || kill "$run_pid" 2>/dev/null || true; }
trap 'time_limit_near=1; stop_run' USR1
trap 'cancelled=1; stop_run' TERM

exit_if_signaled() {
    if [[ $cancelled ]]; then
        exit 143
    elif [[ $time_limit_near ]]; then # a requeued job would time out at the same point
        echo "run.sbatch: the time limit came before the run started; increase --time" >&2
        exit 1
    fi
}

select_routable_address() { awk '!found && $1 ~ /^[0-9.]+$/ && $1 !~ /^127\./ { found = 1; print $1 }'; }

# Debian's /etc/hosts maps a node's own name to 127.0.1.1, which no other node can reach.
find_head_address() {
    local address
    address=$(getent ahostsv4 "$SLURMD_NODENAME" | select_routable_address)
    if [[ -z $address ]] && ((SLURM_JOB_NUM_NODES > 1)); then # ask another node for the address
        address=$(srun --nodes=1 --ntasks=1 --exclude="$SLURMD_NODENAME" --export=ALL \
            printenv SLURM_LAUNCH_NODE_IPADDR | select_routable_address)
    fi
    echo "${address:-$(hostname -I | tr ' ' '\n' | select_routable_address)}"
}

head=$(find_head_address)
if [[ -z $head ]] && ((SLURM_JOB_NUM_NODES > 1)); then
    echo "run.sbatch: found no IPv4 address at which other nodes reach $SLURMD_NODENAME" >&2
    exit 1
fi
head=${head:-127.0.0.1}
port=$((20000 + SLURM_JOB_ID % 10000))
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
RAY_TMPDIR=$(mktemp -d /tmp/ray.XXXXXX) # short, because it contains Ray's Unix sockets
export RAY_AUTH_TOKEN RAY_TMPDIR RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0 # the run is saved before Ray shuts down
# sbatch exports the submitting shell's variables, which may be meant for another cluster.
export RAY_AUTH_MODE=token
unset RAY_ADDRESS RAY_AUTH_TOKEN_PATH RAY_ENABLE_K8S_TOKEN_AUTH RAY_REDIS_ADDRESS

# Ray probes cloud metadata addresses unless ~/ray_bootstrap_config.yaml exists, so it gets a
# temporary HOME with that file. It also queries one unless the TPU count is explicit.
node() {
    export PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local} HOME=$RAY_TMPDIR
    mkdir -p -m 700 "$HOME" && echo '{}' >"$HOME/ray_bootstrap_config.yaml"
    # Ray does not detect the memory limit of a job's cgroup.
    local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
    if ((megabytes)); then
        local store_megabytes=$((megabytes < 800 ? 80 : megabytes < 20000 ? megabytes / 10 : 2000))
        set -- "$@" --object-store-memory=$((store_megabytes << 20)) \
            --memory=$(((megabytes - store_megabytes) << 20))
    fi
    exec ray start --block --disable-usage-stats --resources='{"TPU": 0}' \
        --num-cpus="$SLURM_CPUS_ON_NODE" --min-worker-port=0 --max-worker-port=0 "$@" >/dev/null
}
export -f node

node --head --include-dashboard=false --node-ip-address="$head" --port="$port" &
ray=$!
trap 'trap "" TERM USR1; kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$RAY_TMPDIR"' EXIT
until [[ -e $RAY_TMPDIR/ray/ray_current_cluster ]]; do
    exit_if_signaled
    kill -0 "$ray"
    sleep 0.2
done
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" --no-kill \
        --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --export=ALL \
        bash -c 'node "$@"' node --address="$head:$port" &
fi

exit_if_signaled
# The runtime environment gives workers the real HOME, instead of Ray's temporary one.
escaped_home=$(sed 's/["\\]/\\&/g' <<<"$HOME")
RAY_JOB_CONFIG_JSON_ENV_VAR='{"runtime_env": {"env_vars": {"HOME": "'$escaped_home'"}}}' \
    skerry run "$spec" --store "$store" --address "$head:$port" "${@:3}" &
run_pid=$!
while kill -0 "$run_pid" 2>/dev/null; do # a trapped signal ends `wait` before the run is saved
    wait "$run_pid" || true
done
status=0
wait "$run_pid" || status=$?
if ((status == 75)) && [[ $time_limit_near && -z $cancelled ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
