#compdef proctor
# Completion for proctor in zsh. Load it after compinit with: eval "$(proctor completion zsh)"

_proctor() {
	local program=${${(Q)words[1]}/#\~\//$HOME/} line
	[[ $program == */proctor && -x $program ]] || program=proctor
	local -a typed lines choices
	typed=("${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}")
	lines=("${(@f)$(command $program __complete zsh "${(@)typed/#/:}" 2>/dev/null)}")

	# zsh's path search evaluates the folder part of a word, substitutions included.
	[[ $lines[1] != words && ${${:-$PREFIX$SUFFIX}//\\?/} == *([\(\`]|\$[\{\[])* ]] && return 1

	case $lines[1] in
	files) compset -P 1 '-*='; _files ;;
	folders) compset -P 1 '-*='; _files -/ ;;
	programs) _command_names -e ;;
	*)
		for line in "${(@)lines[2,-1]}"; do
			line=${${line//\\/\\\\}//:/\\:}
			choices+=("${line/$'\t'/:}")
		done
		_describe proctor choices
		;;
	esac
}

if [[ $funcstack[1] == _proctor ]]; then
	_proctor "$@"
else
	compdef _proctor proctor
fi
