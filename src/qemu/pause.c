#include "qemu/pause.h"

#include "base/clock.h"
#include "qemu/guard/run_state.h"

Pause pause_queue(Guest *guest)
{
    if (!guest_may_pause(guest, NULL))
        return (Pause){guest};
    // A STOP event that comes before this reply is the owner's.
    qmp_queue(guest->qmp, "query-status", NULL);
    qmp_queue(guest->qmp, "stop", NULL);
    return (Pause){guest, .ours = true};
}

bool pause_await(Pause *pause, GError **error)
{
    Guest *guest = pause->guest;
    if (!guest_may_pause(guest, error))
        return false;
    run_state_claim(guest->run, PAUSE_BY_QMP);
    json_object_put(qmp_result(guest->qmp, NULL));
    pause->start_ns = clock_now_ns();
    bool ours;
    if (!qmp_result_stop(guest->qmp, &ours, error))
        return false;
    pause->ours = ours;
    if (!ours)
        run_state_disown(guest->run, PAUSE_BY_QMP);
    return true;
}

bool pause_end(Pause *pause, GError **error)
{
    Guest *guest = pause->guest;
    qmp_drop_results(guest->qmp);
    if (!run_state_is_held(guest->run, PAUSE_BY_QMP))
        return true;
    // Only the result shows that it arrived: QEMU drops the commands of a connection that closes.
    g_autoptr(json_object) result = qmp_execute(guest->qmp, "cont", NULL, error);
    run_state_end(guest->run, PAUSE_BY_QMP, result != NULL);
    return result != NULL;
}
