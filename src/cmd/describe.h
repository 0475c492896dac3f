// `qprof --describe`, which the help does not list: every command and option as JSON, from which
// packaging/generate.py makes the man pages and the shells' completion.
#pragma once

void describe_programs(void);
