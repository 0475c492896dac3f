#include "recording/namer.h"

// Where a location lay when it was last named.
typedef struct {
    Frame frame;
    uint64_t file_address;
    uint32_t image;
    bool placed;
} NamedLocation;

struct Namer {
    ImageSet *images;
    Encoder *encoder;
    GMutex *lock;
    GArray *locations; // of NamedLocation
    uint32_t generation;
    uint32_t images_described;
};

Namer *namer_new(ImageSet *images, Encoder *encoder, GMutex *lock)
{
    Namer *namer = g_new(Namer, 1);
    *namer = (Namer){
        .images = images,
        .encoder = encoder,
        .lock = lock,
        .locations = g_array_new(false, false, sizeof(NamedLocation)),
    };
    return namer;
}

void namer_free(Namer *namer)
{
    g_array_unref(namer->locations);
    g_free(namer);
}

static void describe_images(Namer *namer)
{
    namer->images_described = image_set_count(namer->images);
    for (uint32_t i = 0; i < namer->images_described; i++) {
        ImageInfo info = image_set_describe(namer->images, i);
        g_mutex_lock(namer->lock);
        encoder_set_image(namer->encoder, i, &info);
        g_mutex_unlock(namer->lock);
    }
}

static void fetch_new_locations(Namer *namer)
{
    g_mutex_lock(namer->lock);
    uint32_t count = encoder_location_count(namer->encoder);
    for (uint32_t i = namer->locations->len; i < count; i++) {
        NamedLocation location = {.frame = encoder_location(namer->encoder, i)};
        g_array_append_val(namer->locations, location);
    }
    g_mutex_unlock(namer->lock);
}

static bool has_moved(Namer *namer, const NamedLocation *location)
{
    Placement now;
    if (!image_set_locate(namer->images, &location->frame, &now))
        return location->placed;
    return !location->placed || now.index != location->image ||
           now.address != location->file_address;
}

static void name_location(Namer *namer, uint32_t index, NamedLocation *location)
{
    CodeName name;
    location->placed = image_set_name(namer->images, &location->frame, &name);
    if (location->placed) {
        location->image = name.image_index;
        location->file_address = name.file_address;
        if (name.image_index >= namer->images_described)
            describe_images(namer);
    }
    g_mutex_lock(namer->lock);
    encoder_set_name(namer->encoder, index, location->placed ? &name : NULL);
    g_mutex_unlock(namer->lock);
}

void namer_update(Namer *namer)
{
    // Read first, so that a change in the middle of this pass brings about another.
    uint32_t generation = image_set_generation(namer->images);
    uint32_t first = generation == namer->generation ? namer->locations->len : 0;
    namer->generation = generation;

    fetch_new_locations(namer);
    describe_images(namer);
    for (uint32_t i = first; i < namer->locations->len; i++) {
        NamedLocation *location = &g_array_index(namer->locations, NamedLocation, i);
        if (has_moved(namer, location))
            name_location(namer, i, location);
    }
}
