// A PE file's table of functions, on x86-64 and AArch64. Each port reads the unwind codes that an
// entry leads to.
#pragma once

#include "base/cursor.h"
#include "object/object_file.h"

// A PE file offers these two as sections: the table, and all of its image.
#define PDATA_SECTION ".pdata"
#define PDATA_IMAGE_SECTION "(image)"

typedef struct {
    unsigned machine;
    uint64_t base;
    Cursor image;
    Cursor entries;
} Pdata;

// Places are within the image.
typedef struct {
    uint32_t start;
    uint32_t size;
    uint32_t unwind; // the place of its codes; on AArch64, they may be packed into this
} PdataFunction;

// False if the file has no such table.
bool pdata_open(ObjectFile *file, Pdata *pdata);

// The function that holds one of the file's addresses.
bool pdata_find(const Pdata *pdata, uint64_t address, PdataFunction *function);

// The image from that place on.
Cursor pdata_at(const Pdata *pdata, uint32_t place);

// As ElfMachine.add_listed_starts.
void pdata_add_starts(ObjectFile *file, GArray *starts);
