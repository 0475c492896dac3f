#include "recording/namer.h"

#define BATCH_LOCATIONS 16384 // named together, on all cores

// Where a location lay when it was last named.
typedef struct {
    Frame frame;
    uint64_t file_address;
    const Image *names_from;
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

// Sets now->image to what gives the names, or to NULL if the location is in no file.
static bool has_moved(Namer *namer, const NamedLocation *location, Placement *now)
{
    if (!image_set_locate(namer->images, &location->frame, now)) {
        now->image = NULL;
        return location->placed;
    }
    now->image = image_with_names(now->image);
    return !location->placed || now->image != location->names_from ||
           now->index != location->image || now->address != location->file_address;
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

static void prepare_image(void *image, void *addresses, void *unused)
{
    const GArray *array = addresses;
    image_prepare_names(image, (const uint64_t *)array->data, array->len);
}

static void name_batch(Namer *namer, uint32_t first, uint32_t end)
{
    NamedLocation *locations = (NamedLocation *)namer->locations->data;
    g_autoptr(GArray) moved = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GHashTable) addresses_by_image =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    for (uint32_t i = first; i < end; i++) {
        Placement now;
        if (!has_moved(namer, &locations[i], &now))
            continue;
        g_array_append_val(moved, i);
        locations[i].names_from = now.image;
        if (!now.image)
            continue;
        GArray *addresses = g_hash_table_lookup(addresses_by_image, now.image);
        if (!addresses) {
            addresses = g_array_new(false, false, sizeof(uint64_t));
            g_hash_table_insert(addresses_by_image, now.image, addresses);
        }
        g_array_append_val(addresses, now.address);
    }
    g_hash_table_foreach(addresses_by_image, prepare_image, NULL);
    for (unsigned i = 0; i < moved->len; i++) {
        uint32_t index = g_array_index(moved, uint32_t, i);
        name_location(namer, index, &locations[index]);
    }
}

void namer_update(Namer *namer)
{
    // Read first, so that a change in the middle of this pass brings about another.
    uint32_t generation = image_set_generation(namer->images);
    uint32_t first = generation == namer->generation ? namer->locations->len : 0;
    namer->generation = generation;

    fetch_new_locations(namer);
    describe_images(namer);
    for (uint32_t i = first; i < namer->locations->len; i += BATCH_LOCATIONS)
        name_batch(namer, i, MIN(i + BATCH_LOCATIONS, namer->locations->len));
}
