# shellcheck shell=bash disable=SC2154
# The part of scripts/install that unpacks Debian packages into $cache.

# run_private_apt is apt-get with package lists of its own, so it needs no root and
# does not change the system's.
run_private_apt() {
    apt-get -o Dir::State::Lists="$cache/apt/lists" -o Dir::Cache="$cache/apt" -o Debug::NoLocking=true "$@"
}

refresh_package_lists() {
    [[ -n ${lists_are_fresh:-} ]] && return
    has_command apt-get || { log_message "there is no apt-get here; install the skipped components by other means"; return 1; }
    log_message "reading the package lists"
    mkdir -p "$cache/apt/lists/partial" "$cache/apt/archives/partial"
    run_quietly run_private_apt update && lists_are_fresh=1
}

# unpack_packages NAME PACKAGE... fills $cache/NAME, atomically.
unpack_packages() {
    local dir=$cache/$1 work=$cache/$1.partial deb
    shift
    [[ -d $dir ]] && return
    log_message "$* into $dir"
    rm -rf "$work" && mkdir -p "$work/root" || return
    (cd "$work" && run_quietly run_private_apt download "$@") || return
    for deb in "$work"/*.deb; do
        dpkg -x "$deb" "$work/root" || return
    done
    mv "$work/root" "$dir" && rm -rf "$work"
}

# unpack_with_dependencies is unpack_packages, with all else that the packages need and the system lacks.
unpack_with_dependencies() {
    local name=$1 plan packages
    shift
    [[ -d $cache/$name ]] && return
    refresh_package_lists || return
    plan=$(run_private_apt install --simulate --no-install-recommends "$@") || return
    mapfile -t packages < <({ printf '%s\n' "$@"; awk '$1 == "Inst" { print $2 }' <<<"$plan"; } | sort -u)
    unpack_packages "$name" "${packages[@]}"
}

# write_wrapper NAME PROGRAM [INTERPRETER] writes $cache/bin/PROGRAM, which runs the
# program in $cache/NAME with the libraries that were unpacked beside it.
write_wrapper() {
    local root=$cache/$1 wrapper=$cache/bin/$2 arch perl_version
    arch=$(uname -m)-linux-gnu
    perl_version=$(perl -e 'printf "%d.%d", @{$^V->{version}}')
    cat >"$wrapper" <<WRAPPER && chmod +x "$wrapper"
#!/usr/bin/env bash
root=$(printf %q "$root")
export PATH="\$root/usr/bin:\$PATH"
export LD_LIBRARY_PATH="\$root/usr/lib/$arch:\$root/lib/$arch"
export PERL5LIB="\$root/usr/share/perl5:\$root/usr/lib/$arch/perl5/$perl_version"
export LUA_PATH="\$root/usr/share/lua/5.1/?.lua;\$root/usr/share/lua/5.1/?/init.lua;;"
export LUA_CPATH="\$root/usr/lib/$arch/lua/5.1/?.so;;"
exec ${3:-} "\$root/usr/bin/$2" "\$@"
WRAPPER
}

# write_chromium_wrapper writes $cache/bin/chromium. Debian's launcher and font configuration have
# absolute paths, so it runs the binary itself, with the fonts that were unpacked beside it.
write_chromium_wrapper() {
    local root=$cache/chromium wrapper=$cache/bin/chromium arch
    arch=$(uname -m)-linux-gnu
    echo '<fontconfig><dir prefix="relative">usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>' >"$root/fonts.conf"
    cat >"$wrapper" <<WRAPPER && chmod +x "$wrapper"
#!/usr/bin/env bash
root=$(printf %q "$root")
export LD_LIBRARY_PATH="\$root/usr/lib/$arch:\$root/lib/$arch:\$root/usr/lib/$arch/pulseaudio"
export FONTCONFIG_FILE="\$root/fonts.conf"
exec "\$root/usr/lib/chromium/chromium" "\$@"
WRAPPER
}
