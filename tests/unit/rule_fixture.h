// Checks on unwind rules.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "unwind/rules/rule.h"

#define ASSERT_PLACE(actual, expected) \
    assert_memory_equal((Place[]){actual}, (Place[]){expected}, sizeof(Place))
