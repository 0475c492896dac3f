#include "export/terms.h"

#include <math.h>

#include "base/clock.h"
#include "selection/timing.h"
#include "view/display_names.h"
#include "view/json_writer.h"
#include "view/summary.h"

CodeKind export_code_kind(const SelectionFrame *frame)
{
    if (!frame->location)
        return CODE_OTHER;
    if (frame->inlined)
        return CODE_INLINED;
    return (frame->location->frame.flags & FRAME_USER) ? CODE_USER : CODE_KERNEL;
}

const char *export_image_name(const Selection *selection, uint32_t function)
{
    uint32_t image = selection_function(selection, function)->image;
    const char *path = profile_image_path(selection->profile, image);
    return path ? display_base_name(path) : "unknown";
}

int64_t export_period_ns(const Profile *profile)
{
    if (profile_metric(profile) != METRIC_SAMPLES)
        return 0;
    double rate = timing_rate(profile);
    return rate > 0 ? MAX(llround((double)NS_PER_SECOND / rate), 1) : NS_PER_MS;
}

void export_json_string(const char *text, FILE *out)
{
    json_object *string = json_object_new_string(text);
    fputs(json_text(string), out);
    json_object_put(string);
}
