// What the files behind annotate/annotation.h may do with an Annotator.
#pragma once

#include "annotate/annotation.h"
#include "annotate/source_files.h"
#include "object/image.h"

typedef struct {
    Image *image;  // the build that ran; NULL if it is not to be found
    char *trouble; // then, what has become of it. Fit to print
    GArray *marks; // see image_encoding_marks(); NULL without an image
} Binary;

// One of the profile's images. It lives as long as the annotator.
const Binary *annotator_binary(Annotator *annotator, const Profile *profile, uint32_t image);

SourceFiles *annotator_sources(Annotator *annotator);
