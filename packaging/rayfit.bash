# Completion for bash, and for zsh after bashcompinit. Anything else completes as a file's name.
_rayfit() {
    local words=
    case $3 in
    --backend) words="auto scalar avx2 avx512 neon cuda" ;;
    --sweep) words="axis prior" ;;
    *) [ "$COMP_CWORD" != 1 ] || words="run check preview report verify diff inspect init schema selftest bench" ;;
    esac
    case $2 in
    -*) words="--out --backend --threads --memory --ranks --resume --no-report --sweep --force --tolerance --junit --quiet --json --help --version" ;;
    esac
    COMPREPLY=($(compgen -W "$words" -- "$2"))
}
complete -o default -F _rayfit rayfit
