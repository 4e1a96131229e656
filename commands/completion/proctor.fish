# Completion for proctor in fish. Load it with: proctor completion fish | source

function __proctor_complete
    set -l typed (commandline -opc)
    set -l program (string replace -r '^~/' "$HOME/" -- $typed[1])
    string match -q -- '*/proctor' $program; and test -x $program; or set program proctor
    command -q $program; or return
    set -l current (commandline -ct | string unescape)
    set -l lines (command $program __complete fish :$typed[2..] ":$current" 2>/dev/null)

    switch "$lines[1]"
        case files
            __fish_complete_path (string replace -r -- '^-[^=]*=' '' "$current") | __proctor_after_flag "$current"
        case folders
            __fish_complete_path (string replace -r -- '^-[^=]*=' '' "$current") | string match -er '/(?:\t|$)' | __proctor_after_flag "$current"
        case programs
            string match -qr '^[\w./~+-]*$' -- "$current"; and complete -C "$current"
        case '*'
            string join \n -- $lines[2..]
    end
end

# Puts back the --flag= that a path follows.
function __proctor_after_flag
    set -l flag (string match -r -- '^-[^=]*=' $argv[1])
    while read -l path
        printf '%s%s\n' "$flag" $path
    end
end

complete -c proctor -e
complete -c proctor -f -a '(__proctor_complete)'
