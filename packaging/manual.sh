#!/bin/sh
# manual.sh PROGRAM: prints the man page, made from the --help of each of the program's commands.
set -eu
program=$1
export ARGP_HELP_FMT=no-dup-args-note

# to_roff [TITLE]: one --help. With a title it is a command's section, without the shared parts.
to_roff() {
    sed 's/\\/\\e/g' | awk -v title="${1:-}" '
        function literal(text) { gsub(/-/, "\\-", text); return "\\&" text }
        function trim(text) { sub(/^ +/, "", text); return text }
        function item(line, tag, gap) {
            line = trim(line)
            gap = index(line, "  ")
            # A tag that just fills its column has a single space after it.
            if (match(line, /^(-., )?--[^ ]+/)) gap = RLENGTH + 1
            print ".TP\n.B " literal(substr(line, 1, gap - 1))
            if (trim(substr(line, gap)) != "") print literal(trim(substr(line, gap)))
        }
        /^Usage: / {
            print title ? ".SH " toupper(title) : ".SH SYNOPSIS"
            print ".B " literal(substr($0, 8)) "\n" (title ? ".PP" : ".SH DESCRIPTION")
            next
        }
        /^Exit status: / { if (title) exit; print ".SH EXIT STATUS"; $0 = substr($0, 14) }
        /^ ?[A-Z].*:$/ {
            section = trim(substr($0, 1, length($0) - 1))
            print ".SS " section (section == "Examples" ? "\n.EX" : "")
            next
        }
        /^ *$/ { if (section == "Examples") print ".EE"; section = ""; next }
        section == "Examples" { print literal(trim($0)); next }
        section == "Commands" || /^  (-., |    )--/ { item($0); next }
        { print literal(trim($0)) }'
}

help=$("$program" --help)
echo ".TH TGEN\\-MPI 1 \"\" \"$("$program" --version | sed 1q)\""
printf '%s\n' .nh '.ad l' '.SH NAME' \
    'tgen\-mpi \- make tensors whose bytes are the same on any ranks and any hardware'
printf '%s\n' "$help" | to_roff
# The first command is the one that runs when none is named, and was described above.
for command in $(printf '%s\n' "$help" | sed -n '/^Commands:/,/^$/p' | awk 'NR > 2 { print $1 }'); do
    "$program" "$command" --help | to_roff "$command"
done
printf '%s\n' '.SH SEE ALSO' '.BR srun (1),' '.BR mpiexec (1),' '.BR h5dump (1),' \
    'and the manual in share/doc/tgen\-mpi under the same prefix.'
