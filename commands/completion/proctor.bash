# Completion for proctor in bash. Load it with: eval "$(proctor completion bash)"

_proctor() {
	local program=${1/#\~\//$HOME/} kind line
	[[ $program == */proctor && -x $program ]] || program=proctor
	COMPREPLY=()
	# The answers come quoted. They never pass through compgen -W, which would expand them.
	{
		IFS= read -r kind
		while IFS= read -r line; do COMPREPLY+=("$line"); done
	} <<<"$(command "$program" __complete bash ":${COMP_LINE:0:COMP_POINT}" ":$2" 2>/dev/null)"

	case $kind in
	files) compopt -o default 2>/dev/null ;;
	folders) compopt -o dirnames 2>/dev/null ;;
	programs)
		compopt -o default 2>/dev/null
		if [[ $2 != *[![:alnum:]._+-]* ]]; then
			while IFS= read -r line; do
				[[ -z $line || $line == *[![:alnum:]._+-]* ]] || COMPREPLY+=("$line")
			done <<<"$(compgen -c -- "$2")"
		fi
		;;
	esac
	return 0
}

if type compopt >/dev/null 2>&1; then
	complete -F _proctor proctor
else
	complete -o default -F _proctor proctor # bash 3.2 cannot switch paths on later
fi
