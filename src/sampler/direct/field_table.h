// Older names for Arch.fields and its variant.
#pragma once

#include "arch/field_table.h"

#define field_table_of(arch) ((arch)->fields)
#define field_table_m_profile (*arch_by_name("arm")->fields->variant)
