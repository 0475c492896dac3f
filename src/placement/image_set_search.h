// Brings files from the folders of --symbol-dir into an ImageSet, as pages point to them.
#pragma once

#include "base/sample.h"

// Looks for the file of a page that has been added to the ImageSet `context`. One thread at a time
// may call it, without the set's lock.
void image_set_search(void *context, const void *code_page);
