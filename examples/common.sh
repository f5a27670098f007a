# What the examples' `run` scripts share. MIDFUZZ names the binary, and CASES the size of each run.
set -euo pipefail
cd "$(dirname "$0")"
MIDFUZZ=${MIDFUZZ:-midfuzz}
CASES=${CASES:-3000}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# need PROGRAM DEBIAN-PACKAGE
need() {
    command -v "$1" >/dev/null || { echo "this example needs $1: apt-get install $2" >&2; exit 2; }
}
need jq jq
PATH=$PATH:/usr/sbin:/sbin

# clean_run CASES DRIVE ARGUMENT...
# Succeeds only if that many cases ran in that drive, with no finding and under 2% inconclusive.
clean_run() {
    local cases=$1 drive=$2 out
    shift 2
    out=$(mktemp -d -p "$scratch")
    "$MIDFUZZ" run "$@" --cases "$cases" --out "$out/run" --json >"$out/summary.json" || {
        cat "$out/summary.json" >&2
        return 1
    }
    jq -r '"\(.drive): \(.cases) cases, \(.pass) pass, \(.inconclusive) inconclusive, \(.findings | length) findings"' \
        "$out/summary.json"
    jq -e --arg drive "$drive" --argjson cases "$cases" \
        '.drive == $drive and .cases == $cases and .findings == [] and .inconclusive * 50 < .cases' \
        "$out/summary.json" >/dev/null || { cat "$out/summary.json" >&2; return 1; }
}

# The live drive is the slower, so it gets a tenth of the cases.
both_drives() {
    clean_run "$CASES" replay "$@"
    clean_run $((CASES / 10)) live "$@" --drive live
}

# from_command_lines FORMAT FLAG...
# With no campaign and no format, midfuzz must recognise FORMAT and make a clean run.
from_command_lines() {
    local format=$1 log=$scratch/alone.log
    shift
    clean_run $((CASES / 15)) replay "$@" 2>"$log" && grep "recognised the built-in format $format\$" "$log" ||
        { cat "$log" >&2; return 1; }
}

# nginx_with SERVER: a command that writes nginx's configuration around these directives, and starts it.
nginx_with() {
    local paths
    paths=$(printf '%s_temp_path temp; ' client_body fastcgi proxy scgi uwsgi)
    printf "sh -c 'echo \"%s\" >{dir}/nginx.conf; exec nginx -e stderr -p {dir} -c nginx.conf'" \
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off; $paths server { $1 } }"
}
