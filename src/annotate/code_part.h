// The instructions of one real function, as they ran: the binary's bytes, with the recording's
// pages over them. For the annotation's own use.
#pragma once

#include "annotate/annotator.h"
#include "object/disassembler.h"

// Bytes of one encoding, which start with an instruction.
typedef struct {
    Disassembly code; // at the running address; its bytes are the span's own
    uint64_t offset;  // the running address less the image's
    bool is_data;
    uint8_t *unrelocated; // NULL, or not zero for each byte that the loader had yet to write
} CodeSpan;

typedef struct {
    uint64_t file_address;
    uint64_t address;
    uint32_t size;
    char *text;                      // NULL if the bytes are not known
    bool names_target;               // of its jump or call
    const ProfileLocation *location; // one that lies in it, or NULL
} CodeInstruction;

typedef struct {
    const Profile *profile;
    Annotator *annotator;
    char *name;
    uint32_t image;                  // or PROFILE_NO_IMAGE: the part is then one page of a bucket
    const Binary *binary;            // NULL for such a page
    uint64_t start;                  // in the image
    GPtrArray *locations;            // that lie in it
    uint64_t weight;                 // only to order parts by
    const ProfileLocation *heaviest; // of its locations; NULL if it has no samples

    GPtrArray *spans;     // of CodeSpan
    bool guessed_mode;    // nothing tells which of its CPU's modes it runs in
    GArray *instructions; // of CodeInstruction, ascending
} CodePart;

CodePart *code_part_new(Annotator *annotator, const Profile *profile, const char *name,
                        uint32_t image, uint64_t start);
void code_part_free(void *data);

// Where a location lies among the part's file addresses.
static inline uint64_t code_part_place(const CodePart *part, const ProfileLocation *location)
{
    return part->binary ? location->file_address : frame_code_address(&location->frame);
}

// The build that ran, or NULL.
static inline Image *code_part_image(const CodePart *part)
{
    return part->binary ? part->binary->image : NULL;
}

// The three steps: find the spans, given the locations; disassemble them; list the instructions.
void code_part_find_spans(CodePart *part);
void code_part_add_jobs(const CodePart *part, GPtrArray *jobs);
void code_part_list_instructions(CodePart *part);

// The index of the instruction that holds a file address, or -1.
int code_part_find(const CodePart *part, uint64_t file_address);
