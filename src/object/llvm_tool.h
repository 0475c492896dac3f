// LLVM's programs, which distributions may install only with a version in their names.
#pragma once

#define LLVM_NEWEST 25
#define LLVM_OLDEST 11

// The path of llvm-NAME, or else of the newest llvm-NAME-VERSION; NULL if there is none.
char *llvm_tool_find(const char *name);
