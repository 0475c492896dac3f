// `qprof top`, for the table of commands.
#pragma once

#include "cmd/common/command.h"

extern const Command command_top;
