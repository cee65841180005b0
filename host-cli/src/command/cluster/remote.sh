#!/bin/sh
# What `mpihost up` and `down` run on each host. It arrives on the shell's standard input, with a
# call of `up` or `down` after it, so the key is never on a command line. Lines that start with
# "mpiproxy:" are for mpihost; a login script may print others.

say() {
    echo "mpiproxy: $*"
}

fail() {
    echo "$*" >&2
    exit 1
}

# Each daemon has a folder of its own, since hosts may share a home.
choose_folder() {
    folder=${XDG_STATE_HOME:-$HOME/.local/state}/mpiproxy/$1
}

# A pid outlives a reboot in its file, so it counts only if it still runs our program.
is_running() {
    pid=$(cat "$folder/pid" 2>/dev/null) &&
        [ "$(tr '\0' '\n' 2>/dev/null <"/proc/$pid/cmdline" | head -n 1)" = "$folder/mpiproxy" ]
}

# Every job has a keeper, which is a child of the daemon.
is_busy() {
    grep -qs "^PPid:[[:space:]]*$pid\$" /proc/[0-9]*/status
}

stop() {
    for signal in TERM KILL; do
        is_running || return 0
        kill -s "$signal" "$pid"
        tries=100
        while is_running && [ $((tries -= 1)) -gt 0 ]; do sleep 0.05; done
    done
    ! is_running || fail "the daemon, process $pid, does not end"
}

receive_program() {
    (umask 077 && mkdir -p "$folder") || exit 1
    say send
    if ! cat >"$folder/new" || [ "$(wc -c <"$folder/new")" -ne "$size" ]; then
        rm -f "$folder/new"
        fail "could not store the daemon in $folder"
    fi
    chmod 700 "$folder/new"
    if ! "$folder/new" --version >/dev/null; then
        rm -f "$folder/new"
        fail "the daemon does not run there; build one for that system and pass it with --daemon"
    fi
}

start() {
    cd "$HOME" || cd / || exit 1
    : >"$folder/log"
    setsid "$folder/mpiproxy" --key-file "$folder/key" "$@" </dev/null >>"$folder/log" 2>&1 &
    echo $! >"$folder/pid"
    tries=400
    until grep -q 'listening on' "$folder/log"; do
        if ! kill -0 $! 2>/dev/null || [ $((tries -= 1)) -eq 0 ]; then
            kill $! 2>/dev/null
            cat "$folder/log" >&2
            remove
            exit 1
        fi
        sleep 0.025
    done
}

remove() {
    rm -rf "$folder"
    rmdir "${folder%/*}" 2>/dev/null
}

# up NAME KEY DAEMON-ARGUMENT...
up() {
    choose_folder "$1"
    key=$2
    shift 2
    say "machine $(uname -s) $(uname -m) ${SSH_CONNECTION-}"
    read -r build size || exit 1

    result=started
    if is_running; then
        if [ "$(cat "$folder/build" "$folder/key")" = "$build $*
$key" ]; then
            say running
            return
        fi
        if is_busy; then
            say busy
            return
        fi
        result=replaced
    fi
    receive_program
    # Asked again, since a job may have started during the copy.
    if is_running && is_busy; then
        rm -f "$folder/new"
        say busy
        return
    fi
    stop
    mv "$folder/new" "$folder/mpiproxy" || exit 1
    (umask 077 && echo "$key" >"$folder/key" && echo "$build $*" >"$folder/build") || exit 1
    start "$@"
    say $result
}

# down NAME [force]
down() {
    choose_folder "$1"
    result=absent
    if is_running; then
        if [ -z "${2-}" ] && is_busy; then
            say busy
            return
        fi
        stop
        result=stopped
    fi
    remove
    say $result
}
