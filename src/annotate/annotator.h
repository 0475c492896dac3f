// Finds and keeps the binaries and sources that annotations are made from.
#pragma once

#include "annotate/source_files.h"
#include "object/image.h"
#include "selection/selection.h"

// It is tied to no profile, so a live view can keep
// one while its profile is replaced. Not thread-safe.
typedef struct Annotator Annotator;

// Each is a NULL-ended list, or NULL. They must outlive the annotator.
typedef struct {
    char **files;          // FILE[@OFFSET]: where a recorded build may be now
    char **symbol_folders; // trees that may hold one
    char **source_folders; // trees that hold sources which have moved
} AnnotatorOptions;

// `options` may be NULL.
Annotator *annotator_new(const AnnotatorOptions *options);
void annotator_free(Annotator *annotator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Annotator, annotator_free)

typedef struct {
    Image *image;  // the build that ran; NULL if it is not to be found
    Image *file;   // owns that, which may be this joined with a fetched debug file
    char *trouble; // then, what has become of it. Fit to print
    GArray *marks; // see image_encoding_marks(); NULL without an image
} Binary;

// One of the profile's images. It lives as long as the annotator.
const Binary *annotator_binary(Annotator *annotator, const Profile *profile, uint32_t image);

SourceFiles *annotator_sources(Annotator *annotator);
