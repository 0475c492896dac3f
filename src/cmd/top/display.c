#include "cmd/top/display.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "cmd/common/command.h"
#include "host/interrupt.h"

#define ESCAPE_DELAY_MS 25
#define STYLE_COUNT 8

static SCREEN *screen;
static attr_t styles[STYLE_COUNT];

// For the signal handlers, which may not call ncurses.
static struct termios shell_modes;
static char leave_sequence[256];
static atomic_bool taken;
static atomic_bool suspension_asked;
static struct sigaction earlier_actions[NSIG];

static const int caught_signals[] = {SIGINT, SIGTERM, SIGHUP,  SIGQUIT, SIGABRT, SIGSEGV,
                                     SIGILL, SIGFPE,  SIGALRM, SIGUSR1, SIGUSR2, SIGTSTP};

static void give_back_at_once(void)
{
    if (!atomic_exchange(&taken, false))
        return;
    tcsetattr(STDOUT_FILENO, TCSANOW, &shell_modes);
    G_GNUC_UNUSED ssize_t written = write(STDOUT_FILENO, leave_sequence, strlen(leave_sequence));
}

static void on_signal(int number)
{
    void (*earlier)(int) = earlier_actions[number].sa_handler;
    if (number == SIGTSTP) {
        suspension_asked = true;
    } else if (number == SIGINT || number == SIGTERM || number == SIGHUP) {
        // The second of these ends the program on the spot.
        if (interrupt_requested())
            give_back_at_once();
        earlier(number);
    } else {
        give_back_at_once();
        sigaction(number, &earlier_actions[number], NULL);
        (void)raise(number);
    }
}

// With these in place, ncurses installs no handlers of its own for them.
static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < G_N_ELEMENTS(caught_signals); i++) {
        int number = caught_signals[i];
        sigaction(number, NULL, &earlier_actions[number]);
        if (earlier_actions[number].sa_handler != SIG_IGN)
            sigaction(number, &action, NULL);
    }
}

static void release_signals(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(caught_signals); i++)
        sigaction(caught_signals[i], &earlier_actions[caught_signals[i]], NULL);
}

static void choose_styles(void)
{
    styles[(int)*BOLD] = A_BOLD;
    styles[(int)*DIM] = A_DIM;
    if (!command_wants_colour() || !has_colors() || start_color() == ERR ||
        use_default_colors() == ERR)
        return;
    const short colours[STYLE_COUNT] = {[4] = COLOR_RED, COLOR_GREEN, COLOR_YELLOW, COLOR_CYAN};
    for (short style = *RED; style < STYLE_COUNT; style++) {
        init_pair(style, colours[style], -1);
        styles[style] = COLOR_PAIR(style);
    }
}

bool display_is_possible(void)
{
    const char *type = g_getenv("TERM");
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && type && *type &&
           strcmp(type, "dumb") != 0;
}

bool display_open(GError **error)
{
    // Characters alone: numbers keep their spelling.
    (void)setlocale(LC_CTYPE, "");
    tcgetattr(STDOUT_FILENO, &shell_modes);
    catch_signals();
    screen = newterm(NULL, stdout, stdin);
    if (!screen) {
        release_signals();
        return error_set(error, ERROR_FAILED,
                         "the terminal type '%s' is not known here; set TERM=xterm, or use --plain",
                         g_getenv("TERM"));
    }
    static const char *const undoing[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    for (size_t i = 0; i < G_N_ELEMENTS(undoing); i++) {
        const char *sequence = tigetstr(undoing[i]);
        g_strlcat(leave_sequence, sequence ? sequence : "", sizeof leave_sequence);
    }
    taken = true;
    cbreak();
    noecho();
    keypad(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    choose_styles();
    return true;
}

static void give_back(void)
{
    if (taken)
        endwin();
    taken = false;
}

void display_close(void)
{
    give_back();
    release_signals();
    g_clear_pointer(&screen, delscreen);
}

bool display_has_unicode(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

bool display_yield(void)
{
    if (!atomic_exchange(&suspension_asked, false))
        return false;
    give_back();
    return true;
}

void display_suspend(void)
{
    struct sigaction own;
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &own);
    (void)raise(SIGTSTP);
    sigaction(SIGTSTP, &own, NULL);
}

int display_width(void)
{
    return getmaxx(stdscr);
}

int display_height(void)
{
    return getmaxy(stdscr);
}

static int translate_key(wint_t key)
{
    static const struct {
        wint_t key;
        int input;
    } keys[] = {
        {KEY_UP, INPUT_UP},
        {KEY_DOWN, INPUT_DOWN},
        {KEY_LEFT, INPUT_LEFT},
        {KEY_RIGHT, INPUT_RIGHT},
        {KEY_PPAGE, INPUT_PAGE_UP},
        {KEY_NPAGE, INPUT_PAGE_DOWN},
        {KEY_HOME, INPUT_HOME},
        {KEY_END, INPUT_END},
        {KEY_ENTER, '\n'},
        {KEY_BACKSPACE, INPUT_ERASE},
        {KEY_F(1), '?'},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (keys[i].key == key)
            return keys[i].input;
    }
    return INPUT_OTHER;
}

int display_read_key(int timeout_ms)
{
    wint_t key = 0;
    timeout(timeout_ms);
    int kind = get_wch(&key);
    if (kind == KEY_CODE_YES)
        return translate_key(key);
    if (kind == OK)
        return key == '\b' || key == '\177' ? INPUT_ERASE : (int)key;
    struct pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0 ? INPUT_HUNG_UP : INPUT_NONE;
}

void display_erase(void)
{
    erase();
}

void display_line(int row, const char *text, bool reversed)
{
    if (move(row, 0) == ERR)
        return;
    attrset(reversed ? A_REVERSE : A_NORMAL);
    int left = display_width();
    for (; *text && left > 0; text = g_utf8_next_char(text)) {
        if (*text > 0 && *text < STYLE_COUNT) {
            attrset(reversed ? A_REVERSE : styles[(int)*text]);
            continue;
        }
        wchar_t character = (wchar_t)g_utf8_get_char(text);
        if (wcwidth(character) < 0)
            character = L'?';
        if (wcwidth(character) > left)
            break;
        left -= wcwidth(character);
        addnwstr(&character, 1);
    }
    for (; reversed && left > 0; left--)
        addch(' ');
}

void display_flush(void)
{
    // After the terminal was given back for good, the program is about to end.
    if (!taken && !isendwin())
        return;
    refresh();
    taken = true;
}

void display_distrust(void)
{
    clearok(curscr, true);
}
