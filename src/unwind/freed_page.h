// A kernel may free its start-up code while return addresses into it still lie under its idle task.
// The file still has that code.
#pragma once

#include "placement/image_set.h"
#include "unwind/code_cache.h"

// The id of a page with the file's code for `caller`, if that has a call of `callee` there;
// else 0.
uint32_t freed_page_find(CodeCache *code_cache, ImageSet *images, const Frame *caller,
                         const Frame *callee);
