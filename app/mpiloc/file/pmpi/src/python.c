/* Starts Python in the program, or joins the one that the program is, and calls pmpi/calls.py. */
#include <Python.h>

#include "internal.h"

#include <dlfcn.h>
#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define VERSION Py_STRINGIFY(PY_MAJOR_VERSION) "." Py_STRINGIFY(PY_MINOR_VERSION)
#define LIBPYTHON "libpython" VERSION ".so.1.0"
/* Looked up by name, since a program that opens no HDFS file must not need libpython. */
#define PYTHON(function) ((__typeof__(&function))dlsym(RTLD_DEFAULT, #function))

/* pmpi/start.py declares it too, and fills in `call` or `problem`. */
static struct {
    int (*_Atomic call)(const char *name, bool holds_gil, WORDS);
    const char *library, *mpi_library;
    bool is_open_mpi, is_embedded;
    char problem[8192];
} bridge;

static int (*is_initialized)(void), (*holds_gil)(void);
static pid_t process;

static const char *path_of(void *symbol) {
    Dl_info info;
    return dladdr(symbol, &info) ? info.dli_fname : "";
}

static void go_up(char *path, int levels) {
    for (char *slash; levels-- && (slash = strrchr(path, '/'));) *slash = '\0';
}

/* This library lies in PREFIX/lib/python3.N/site-packages/_mpiloc_pmpi. */
const char *find_python(char *executable) {
    const char *named = getenv("MPILOC_PYTHON");
    char prefix[PATH_MAX / 2];
    snprintf(prefix, sizeof prefix, "%s", path_of(&bridge));
    go_up(prefix, 5);
    snprintf(executable, PATH_MAX, named ? "%s" : "%s/bin/python" VERSION, named ? named : prefix);
    if (access(executable, X_OK) == 0) return NULL;
    snprintf(bridge.problem, sizeof bridge.problem,
             "there is no %s: set MPILOC_PYTHON to the Python that has mpiloc, or use `mpiloc exec`", executable);
    return bridge.problem;
}

static bool load_libpython(const char *executable, int mode) {
    const char *named = getenv("MPILOC_LIBPYTHON"), *folders[] = {"lib", "lib64"};
    char prefix[PATH_MAX] = "", path[PATH_MAX + 64];
    if (!named && realpath(executable, prefix)) go_up(prefix, 2);
    for (int i = 0; i < 2 && !named; ++i) {
        snprintf(path, sizeof path, "%s/%s/" LIBPYTHON, prefix, folders[i]);
        if (dlopen(path, mode)) return true;
    }
    if (dlopen(named ? named : LIBPYTHON, mode)) return true;
    snprintf(bridge.problem, sizeof bridge.problem,
             "%s has no libpython (%s): install it (on Debian, libpython" VERSION
             "), or set MPILOC_LIBPYTHON to its path",
             executable, dlerror());
    return false;
}

/* For `mpiloc doctor`: what would keep Python from starting, or "". */
EXPORTED const char *mpiloc_check_python(void) {
    char executable[PATH_MAX];
    return !find_python(executable) && load_libpython(executable, RTLD_LAZY | RTLD_LOCAL) ? "" : bridge.problem;
}

/* Leaves the locale, the signals and C's streams as they are. */
static void embed(void) {
    char executable[PATH_MAX];
    struct sigaction on_interrupt;
    PyPreConfig early;
    PyConfig config;
    if (find_python(executable) || !load_libpython(executable, RTLD_LAZY | RTLD_GLOBAL)) fail(bridge.problem);
    sigaction(SIGINT, NULL, &on_interrupt);
    PYTHON(PyPreConfig_InitPythonConfig)(&early);
    early.configure_locale = 0;
    early.utf8_mode = 1;
    PYTHON(Py_PreInitialize)(&early);
    PYTHON(PyConfig_InitPythonConfig)(&config);
    config.install_signal_handlers = config.configure_c_stdio = config.parse_argv = 0;
    PYTHON(PyConfig_SetBytesString)(&config, &config.executable, executable);
    PyStatus status = PYTHON(Py_InitializeFromConfig)(&config);
    PYTHON(PyConfig_Clear)(&config);
    if (PYTHON(PyStatus_Exception)(status)) {
        snprintf(bridge.problem, sizeof bridge.problem, "%s does not start (%s): check PYTHONHOME and MPILOC_PYTHON",
                 executable, status.err_msg);
        fail(bridge.problem);
    }
    /* The first import takes SIGINT, whatever the configuration says. */
    PYTHON(PyRun_SimpleStringFlags)("import _signal", NULL);
    sigaction(SIGINT, &on_interrupt, NULL);
    PYTHON(PyEval_SaveThread)();
}

/* Python expects SIGPIPE to be harmless, and floating-point traps to be off. Its threads inherit both. */
struct shield {
    sigset_t mask;
    fenv_t floats;
};

static sigset_t only_sigpipe(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

static void raise_shield(struct shield *before) {
    sigset_t sigpipe = only_sigpipe();
    pthread_sigmask(SIG_BLOCK, &sigpipe, &before->mask);
    feholdexcept(&before->floats);
}

static void lower_shield(const struct shield *before) {
    sigset_t sigpipe = only_sigpipe();
    fesetenv(&before->floats);
    if (sigismember(&before->mask, SIGPIPE)) return;
    sigtimedwait(&sigpipe, NULL, &(struct timespec){0, 0});
    pthread_sigmask(SIG_UNBLOCK, &sigpipe, NULL);
}

static void before_exit(int status, void *unused) {
    (void)unused;
    fflush(NULL);
    if (python_runs()) call_python("exit", status & 255, 0, 0, 0, 0, 0);
}

static void start(void) {
    struct shield before;
    char code[300];
    raise_shield(&before);
    bridge.library = path_of(&bridge);
    bridge.mpi_library = path_of(dlsym(mpi_library(), "PMPI_Comm_rank"));
    bridge.is_open_mpi = is_open_mpi();
    bridge.is_embedded = !PYTHON(Py_IsInitialized) || !PYTHON(Py_IsInitialized)();
    /* So that mpi4py takes this one. */
    dlopen(bridge.mpi_library, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    if (bridge.is_embedded) embed();
    is_initialized = PYTHON(Py_IsInitialized);
    holds_gil = PYTHON(PyGILState_Check);
    snprintf(bridge.problem, sizeof bridge.problem, "the program's Python cannot import mpiloc: install it there");
    snprintf(code, sizeof code,
             "exec('try: from mpiloc.file.pmpi.start import attach\\nexcept ImportError: pass\\nelse: attach(%p)', {})",
             (void *)&bridge);
    PyGILState_STATE state = PYTHON(PyGILState_Ensure)();
    PYTHON(PyRun_SimpleStringFlags)(code, NULL);
    PYTHON(PyGILState_Release)(state);
    lower_shield(&before);
    if (!bridge.call) fail(bridge.problem);
    process = getpid();
    on_exit(before_exit, NULL);
}

void start_python(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

bool python_runs(void) { return bridge.call && is_initialized() && getpid() == process; }

int call_python(const char *name, WORDS) {
    struct shield before;
    int (*call)(const char *, bool, WORDS) = bridge.call;
    /* MPI_ERR_OTHER */
    if (!call || !is_initialized()) return bridge.is_open_mpi ? 16 : 15;
    raise_shield(&before);
    int code = call(name, holds_gil(), a, b, c, d, e, f);
    lower_shield(&before);
    return code;
}
