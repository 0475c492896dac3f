// What a user types to choose functions: one or more texts, each of which matches both as a
// regular expression and as it stands, since names hold such characters as $, ( and +.
#pragma once

#include "profile/profile.h"

typedef struct Pattern Pattern;

// `texts` ends with NULL, and need not be UTF-8. A text that is no regular expression is an error,
// unless it begins as a name does.
Pattern *pattern_new(const char *const *texts, GError **error);
// For a search as it is typed: case is ignored, and any text will do.
Pattern *pattern_new_search(const char *text);
void pattern_free(Pattern *pattern);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pattern, pattern_free)

// Whether any of the texts is found in the function's name or in one of its aliases. Each is tried
// in full and shortened, so that what a table shows can be typed. False if there is no pattern.
bool pattern_matches(const Pattern *pattern, const ProfileFunction *function);

// Whether `text` is the whole of one of those names.
bool function_is_called(const ProfileFunction *function, const char *text);

// Remembers which of the texts match some function of the profile. `pattern` may be NULL.
void pattern_note_matches(Pattern *pattern, const Profile *profile);

// The texts that have matched in none of the profiles noted. The caller frees the list.
char **pattern_unmatched(const Pattern *pattern);
