#include "annotate/annotator.h"

#include "object/image_spec.h"
#include "placement/symbol_tree.h"

struct Annotator {
    AnnotatorOptions options;
    SymbolTree *tree;     // of the symbol folders, from its first use
    GHashTable *binaries; // by fingerprint
    SourceFiles *sources;
};

static void binary_free(void *data)
{
    Binary *binary = data;
    g_clear_pointer(&binary->marks, g_array_unref);
    image_free(binary->file);
    g_free(binary->trouble);
    g_free(binary);
}

Annotator *annotator_new(const AnnotatorOptions *options)
{
    const AnnotatorOptions given = options ? *options : (AnnotatorOptions){0};
    Annotator *annotator = g_new(Annotator, 1);
    *annotator = (Annotator){
        .options = given,
        .binaries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, binary_free),
        .sources = source_files_new(given.source_folders),
    };
    return annotator;
}

void annotator_free(Annotator *annotator)
{
    if (!annotator)
        return;
    source_files_free(annotator->sources);
    g_hash_table_unref(annotator->binaries);
    g_clear_pointer(&annotator->tree, symbol_tree_free);
    g_free(annotator);
}

SourceFiles *annotator_sources(Annotator *annotator)
{
    return annotator->sources;
}

static GPtrArray *candidate_paths(Annotator *annotator, const ImageInfo *info)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(paths, g_strdup(info->absolute_path));
    for (char **file = annotator->options.files; file && *file; file++) {
        ImageSpec spec;
        if (image_spec_parse(*file, &spec, NULL))
            g_ptr_array_add(paths, spec.path);
    }
    // The recording may have been moved along with a tree that holds the file.
    if (!g_path_is_absolute(info->path))
        g_ptr_array_add(paths, g_strdup(info->path));
    if (annotator->options.symbol_folders && !annotator->tree)
        annotator->tree =
            symbol_tree_new((const char *const *)annotator->options.symbol_folders, NULL, NULL);
    if (annotator->tree) {
        g_autofree char *name = g_path_get_basename(info->absolute_path);
        symbol_tree_add_debug_files(annotator->tree, info->fingerprint, name, paths);
    }
    return paths;
}

// A build may be there both stripped and whole.
static Image *open_build(Annotator *annotator, const ImageInfo *info)
{
    g_autoptr(GPtrArray) paths = candidate_paths(annotator, info);
    Image *best = NULL;
    for (guint i = 0; i < paths->len && !(best && image_has_dwarf(best)); i++) {
        g_autoptr(Image) image =
            image_open_with(paths->pdata[i], symbol_tree_debug_search(annotator->tree), NULL);
        if (!image || !g_str_equal(image_fingerprint(image), info->fingerprint) ||
            (best && !image_has_dwarf(image)))
            continue;
        image_free(best);
        best = g_steal_pointer(&image);
    }
    return best;
}

const Binary *annotator_binary(Annotator *annotator, const Profile *profile, uint32_t image)
{
    const ImageInfo *info = &profile->images[image];
    Binary *binary = g_hash_table_lookup(annotator->binaries, info->fingerprint);
    if (binary)
        return binary;
    binary = g_new0(Binary, 1);
    g_hash_table_insert(annotator->binaries, g_strdup(info->fingerprint), binary);
    binary->file = open_build(annotator, info);
    if (binary->file) {
        image_fetch_debug_file(binary->file, NULL);
        binary->image = image_with_names(binary->file);
    }
    if (binary->image)
        binary->marks = image_encoding_marks(binary->image);
    else if (g_file_test(info->absolute_path, G_FILE_TEST_EXISTS))
        binary->trouble = g_strdup_printf("%s has changed since the recording", info->path);
    else
        binary->trouble = g_strdup_printf("%s is gone", info->path);
    return binary;
}
