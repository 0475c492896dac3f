// Reads a text map as an ObjectFile: symbols, with no code bytes and no sections.
#include "object/map/symbol_map.h"
#include "object/object_file.h"

extern const ObjectFormat map_format;

typedef struct {
    ObjectFile object;
    SymbolMap *map;
    char *path;
} MapObject;

static bool open_object(const char *path, const DebugSearch *search, ObjectFile **object,
                        GError **error)
{
    SymbolMap *map = NULL;
    if (!symbol_map_open(path, &map, error))
        return false;
    if (!map)
        return true;
    MapObject *file = g_new(MapObject, 1);
    *file = (MapObject){.map = map, .path = g_strdup(path)};
    file->object = (ObjectFile){.format = &map_format,
                                .path = file->path,
                                .build_id = map->fingerprint,
                                .lowest_address = g_array_index(map->text, CodeRange, 0).address,
                                .entry = OBJECT_NO_ENTRY,
                                .core_start = map->core_start,
                                .core_end = map->core_end};
    symbol_map_build(map, &file->object.code, &file->object.symbols);
    *object = &file->object;
    return true;
}

static void free_object(ObjectFile *object)
{
    MapObject *file = (MapObject *)object;
    symbol_table_clear(&object->symbols);
    code_map_clear(&object->code);
    symbol_map_free(file->map);
    g_free(file->path);
    g_free(file);
}

static GArray *all_symbols(const ObjectFile *object)
{
    return g_array_copy(((const MapObject *)object)->map->symbols);
}

const ObjectFormat map_format = {.open = open_object, .free = free_object, .symbols = all_symbols};
