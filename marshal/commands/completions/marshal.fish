function __cargo_marshal_complete
    set -l word (commandline --cut-at-cursor --current-token)
    cargo-marshal __complete (commandline --cut-at-cursor --current-process --tokenize) "$word" 2>/dev/null
end

complete --command cargo-marshal --no-files --arguments '(__cargo_marshal_complete)'
complete --command cargo --condition '__fish_seen_subcommand_from marshal' --no-files --arguments '(__cargo_marshal_complete)'
