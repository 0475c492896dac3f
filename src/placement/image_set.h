// Placement: which file each page of running code belongs to, and at what offset.
//
// qprof does not ask the guest where it loaded a file; a kernel may move itself, and may keep no
// list. Samples bring copies of the code pages that ran, and those are compared with the files.
//
//                      a CodePage that ran
//                               |
//            +------------------+------------------+
//            v                  v                  v
//       ImageEntry         ImageEntry         ImageEntry  <-- image_set_search(): a CandidateFile
//       kernel.elf         System.map         module.ko       from --symbol-dir, for a page that
//       Placer (bytes)     Placer (symbols)   Placer (bytes)  no file explains
//            |                  |                  |
//         PageHit            PageHit              none
//            +---------+--------+
//                      v
//                  PageOwner  -->  file address = running address - the Mapping's offset
//
// Each file has a Placer, which sees every page. It collects the pages that match at one offset, in
// one address space, into a Mapping. A Mapping is trusted until too many pages suggest that another
// build runs there, and only a trusted one gives PageHits. Of a page's hits, the closest owns it.
// If others are as close, the match is ambiguous, and only the names that they share are used.
//
// A later page may confirm a Mapping or refute it, so an earlier page may gain or lose its owner.
// Whoever keeps answers must watch image_set_generation().
//
// Thread-safe; a slow image_set_name() never holds up the other calls.
#pragma once

#include "arch/arch.h"
#include "object/image.h"
#include "object/source_frame.h"

typedef struct ImageSet ImageSet;

ImageSet *image_set_new(void);
void image_set_free(ImageSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImageSet, image_set_free)

// Searches these folders (a NULL-ended list, or NULL) for whatever the files do not explain, and
// for their debug files. Threads do that, so a page may get its placement late. A file that is
// found joins the list when it first owns a page. Call it once, before adding files.
bool image_set_add_folders(ImageSet *set, const char *const *folders, const Arch *arch,
                           GError **error);

// Waits for the folders' index. From then on image_set_add_page() does its own search.
void image_set_search_on_the_spot(ImageSet *set);

// Opens FILE[@OFFSET] and does whatever slow work placing it needs, so that sampling does not
// wait later. An `optional` file was guessed rather than given, and earns no warning while
// another file matches. Add all files before the first page.
bool image_set_add_file(ImageSet *set, const char *spec, bool optional, GError **error);

// Fails, naming the file, if one that is not optional holds code that this CPU cannot run.
bool image_set_check_arch(ImageSet *set, const Arch *arch, GError **error);

// Tries to place a page. It is borrowed, and must outlive the set. Adding it again does nothing.
void image_set_add_page(ImageSet *set, const CodePage *page);

// Goes up whenever a page that was added earlier gains, changes or loses its placement, and when
// a debug file has been fetched: see image_with_names().
uint32_t image_set_generation(ImageSet *set);

typedef struct {
    Image *image;
    uint32_t index;   // as in image_set_describe()
    uint64_t address; // frame_code_address(), in the file
} Placement;

// False if the frame's code belongs to no file. Fast.
bool image_set_locate(ImageSet *set, const Frame *frame, Placement *placement);

// Strings live as long as the set. They are not yet fit to print: see text_printable().
typedef struct {
    uint32_t image_index;
    uint64_t file_address; // frame_code_address(), in the file
    // Of the real function, in the file. A compiler clone (f.cold, f.part.0) gives its original's,
    // which may lie above file_address.
    uint64_t function_start;
    uint32_t depth; // 0 if no function is known to be there
    // Innermost first. The last is the real function, with the line in its own body.
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    // The names of the real function's symbols, which may include its own. NULL-ended, or NULL.
    const char *const *aliases;
} CodeName;

// False if the frame's code belongs to no file.
bool image_set_name(ImageSet *set, const Frame *frame, CodeName *name);

typedef struct {
    const char *path; // as it was given
    const char *absolute_path;
    const char *fingerprint; // changes when the file is rebuilt differently
    bool placed;
    uint64_t offset; // added to the file's addresses, modulo 2^64
} ImageInfo;

// Files keep the order in which they were added.
uint32_t image_set_count(ImageSet *set);
Image *image_set_image(ImageSet *set, uint32_t index);
ImageInfo image_set_describe(ImageSet *set, uint32_t index);

// The file's offset as placed, or else as given. False, with *offset left alone, if it has neither.
bool image_set_offset(ImageSet *set, uint32_t index, uint64_t *offset);

// Whether debuginfod has yet to answer for some file; and a way to do without those answers.
bool image_set_is_fetching(ImageSet *set);
void image_set_stop_fetching(ImageSet *set);

// Call after the last page. Waits for debug files, settles the placements, and returns what the
// user should know about files that matched nothing or matched badly. Free it with g_strfreev().
char **image_set_finish(ImageSet *set);

// The same warnings as things stand, while pages may still come.
char **image_set_warnings(ImageSet *set);
