// Spells each source file's path in one way, however the compiler was told of it.
#pragma once

// Joins the parts that DWARF gives, and removes `.`, `..` and repeated slashes. Either folder may
// be NULL. The result is relative if all the parts are. The caller frees it.
char *source_path_join(const char *build_folder, const char *folder, const char *name);
