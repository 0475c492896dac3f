// Former names, for function_entry.c and rule_coverage.c. Include object/image.h instead.
#pragma once

#include "object/image.h"

#define image_symbol_map(image) (!image_has_sections(image))
