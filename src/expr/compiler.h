// Compiles a C expression over a file's variables and types. docs/reference/tasks.md has the
// grammar.
#pragma once

#include "expr/scope.h"

typedef enum {
    EXPR_TEXT, // an array of characters, or a pointer to them
    EXPR_NUMBER,
} ExprGoal;

// Fails with ERROR_UNAVAILABLE if a variable or a type is not in this file, which another may have,
// and else with ERROR_USAGE. `program` is then empty.
bool expr_compile(const Scope *scope, const char *text, ExprGoal goal, Program *program,
                  GError **error);
