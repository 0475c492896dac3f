#include "cmd/commands.h"
#include "cmd/common/page_output.h"
#include "cmd/common/view_options.h"
#include "html/page.h"
#include "view/display_names.h"
#include "view/summary.h"

static GOptionGroup *html_flags_group(PageOutput *output, char ***source_folders,
                                      gboolean *no_source)
{
    const GOptionEntry entries[] = {
        {"no-source", 0, 0, G_OPTION_ARG_NONE, no_source, "Leave out source and disassembly"},
        {NULL},
    };
    GOptionGroup *group = g_option_group_new("html", "The page:", "", NULL, NULL);
    page_output_add_flags(output, group);
    view_add_source_flag(group, source_folders);
    g_option_group_add_entries(group, entries);
    return group;
}

static bool html(int argc, char **argv, GError **error)
{
    g_auto(PageOutput) output = {0};
    g_auto(GStrv) source_folders = NULL;
    gboolean no_source = false;
    g_auto(ViewOptions) options = {0};
    g_auto(View) view = {0};
    GOptionGroup *groups[] = {html_flags_group(&output, &source_folders, &no_source),
                              view_options_group(&options), NULL};
    if (!command_parse(&command_html, "[RECORDING]", "qprof html --open", groups, &argc, &argv,
                       error) ||
        !view_options_take_operand(&options, argc, argv, error) ||
        !page_output_check(&output, error) || !view_check_source_folders(source_folders, error) ||
        !view_open(&view, &options, error))
        return false;
    if (options.json)
        command_warn("--json changes nothing in a page; `qprof report --json` prints JSON");
    if (view.selection->counts.selected == 0)
        command_warn("the page is empty. %s", summary_why_empty(view.selection));

    g_autoptr(Annotator) annotator = annotator_new(&(AnnotatorOptions){
        (const char *const *)options.kernels, (const char *const *)options.symbol_dirs,
        (const char *const *)source_folders});
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) page = g_string_new(NULL);
    page_of_recording(view.selection,
                      &(PageOptions){.title = labels_base_name(view.profile->path),
                                     .full_names = options.full_names,
                                     .annotator = no_source ? NULL : annotator,
                                     .warnings = warnings},
                      page);
    for (guint i = 0; i < warnings->len; i++)
        command_warn("%s", (const char *)warnings->pdata[i]);
    return page_output_write(&output, page, error);
}

static int run_html(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    return html(argc, argv, &error) ? EXIT_DONE : command_fail(error);
}

const Command command_html = {"html", "Write one page with a flame graph, a timeline and tables",
                              run_html};
