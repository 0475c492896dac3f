// A gdbstub's description of its CPU: which registers there are, and where each is found.
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    char *name;
    uint32_t number; // for the `p` packet
    uint32_t bytes;
    uint32_t offset; // in the reply to `g`, if that is long enough to hold it
} TargetRegister;

typedef struct {
    char *architecture; // NULL if it names none
    GArray *registers;  // of TargetRegister, by number
} TargetXml;

// Returns the document of that name, which the caller frees.
typedef char *TargetXmlFetch(void *context, const char *name, GError **error);

// Reads target.xml and all that it includes.
TargetXml *target_xml_read(TargetXmlFetch *fetch, void *context, GError **error);
void target_xml_free(TargetXml *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TargetXml, target_xml_free)

// NULL if there is none.
const TargetRegister *target_xml_find(const TargetXml *target, const char *name);

// By the first of the names that it has. Either may be NULL.
const TargetRegister *target_xml_find_either(const TargetXml *target, const char *const names[2]);
