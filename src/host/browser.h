// Opens a file in the user's web browser.
#pragma once

#include "base/error.h"

// Tries each command in $BROWSER, a list with colons between, or else xdg-open. It does not wait
// for the browser to end.
bool browser_open(const char *path, GError **error);
