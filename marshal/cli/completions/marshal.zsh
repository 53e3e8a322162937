#compdef cargo-marshal

# Cargo's own completion calls the function of this name for `cargo marshal`.
_cargo-marshal() {
    local line
    local -a candidates
    for line in ${(f)"$(cargo-marshal __complete "${(@Q)words[1,CURRENT]}" 2>/dev/null)"}; do
        candidates+=("${${line%%$'\t'*}//:/\\:}${${line#*$'\t'}:+:${line#*$'\t'}}")
    done
    _describe marshal candidates || _default
}

if [[ $funcstack[1] == _cargo-marshal ]]; then
    _cargo-marshal "$@"
else
    compdef _cargo-marshal cargo-marshal
    (( $+_comps[cargo] )) || compdef '[[ $words[2] == marshal ]] && _cargo-marshal || _default' cargo
fi
