/* The libc functions that the library replaces, and all that it exports.
 *
 * They are defined under names of our own and exported by alias: libc's headers rename, fortify and
 * mark as non-null the real names. On a 64-bit host each "64" variant is the plain one. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "vgpu/driver/libc.h"
#include "vgpu/driver/paths.h"
#include "vgpu/driver/syscalls.h"
#include "vgpu/run.h"

_Static_assert(sizeof(long) == 8, "the 64-bit variants are taken to be the plain ones");

#define EXPORT(function, name)                                 \
    extern __typeof__(function) exported_##name __asm__(#name) \
        __attribute__((alias(#function), visibility("default")))

/* NEXT(name) is the definition that ours hides. */
#define HIDDEN_FUNCTIONS(X) \
    X(openat)               \
    X(fopen)                \
    X(opendir)              \
    X(scandir)              \
    X(glob)                 \
    X(chdir)                \
    X(fstatat)              \
    X(fstat)                \
    X(statx)                \
    X(faccessat) X(readlinkat) X(realpath) X(getxattr) X(lgetxattr) X(close) X(ioctl) X(mmap)
#define DECLARE(name) static void *_Atomic next_##name;
HIDDEN_FUNCTIONS(DECLARE)
#define NEXT(name) ((__typeof__(name) *)resolve(&next_##name, #name))

static void *resolve(void *_Atomic *slot, const char *name)
{
    void *function = atomic_load_explicit(slot, memory_order_relaxed);
    if (!function)
        *slot = function = dlsym(RTLD_NEXT, name);
    return function;
}

/* Now, since dlsym is not safe in a signal handler. */
__attribute__((constructor)) static void resolve_all(void)
{
#define RESOLVE(name) resolve(&next_##name, #name);
    HIDDEN_FUNCTIONS(RESOLVE)
}

#define REDIRECT(path) path_redirect(path, (char[PATH_MAX]){0})

int libc_openat(int directory, const char *path, int flags, mode_t mode)
{
    return (int)syscall(SYS_openat, directory, path, flags, mode);
}

int libc_close(int fd)
{
    return (int)syscall(SYS_close, fd);
}

int libc_fstat(int fd, struct stat *out)
{
    return NEXT(fstat)(fd, out);
}

/* An allocator may call this before dlsym can run. */
void *libc_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (!next_mmap)
        return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    return NEXT(mmap)(address, size, protection, flags, fd, offset);
}

static int set_errno(int result)
{
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

/* Opening */

/* The device behind a path, or 0. Resets a GPU if the path asks for that. */
static dev_t inspect_opened(int directory, const char *path)
{
    struct stat status;
    int saved = errno;
    bool exists = path_may_be_special(path) && NEXT(fstatat)(directory, path, &status, 0) == 0;
    errno = saved;
    int gpu = exists ? path_recovered_gpu(&status) : -1;
    if (gpu >= 0)
        driver_recover((uint32_t)gpu);
    return exists ? path_device(&status) : 0;
}

static int open_in(int directory, const char *path, int flags, mode_t mode)
{
    char buffer[PATH_MAX];
    path = path_redirect(path, buffer);
    dev_t device = flags & (O_PATH | O_DIRECTORY | O_EXCL) ? 0 : inspect_opened(directory, path);
    return device ? set_errno(driver_open(device, flags))
                  : NEXT(openat)(directory, path, flags, mode);
}

static mode_t mode_argument(int flags, va_list arguments)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

static int our_openat(int directory, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    return open_in(directory, path, flags, mode);
}
EXPORT(our_openat, openat);
EXPORT(our_openat, openat64);

static int our_open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    return open_in(AT_FDCWD, path, flags, mode);
}
EXPORT(our_open, open);
EXPORT(our_open, open64);

static int fortified_openat(int directory, const char *path, int flags)
{
    return open_in(directory, path, flags, 0);
}
EXPORT(fortified_openat, __openat_2);
EXPORT(fortified_openat, __openat64_2);

static int fortified_open(const char *path, int flags)
{
    return open_in(AT_FDCWD, path, flags, 0);
}
EXPORT(fortified_open, __open_2);
EXPORT(fortified_open, __open64_2);

static FILE *our_fopen(const char *path, const char *mode)
{
    char buffer[PATH_MAX];
    path = path_redirect(path, buffer);
    dev_t device = inspect_opened(AT_FDCWD, path);
    if (!device)
        return NEXT(fopen)(path, mode);
    int fd = set_errno(driver_open(device, O_RDWR | (strchr(mode, 'e') ? O_CLOEXEC : 0)));
    return fd < 0 ? NULL : fdopen(fd, "r+");
}
EXPORT(our_fopen, fopen);
EXPORT(our_fopen, fopen64);

static int our_close(int fd)
{
    const open_file *file = file_find(fd);
    bool ours = file && !file->inherited;
    int result = NEXT(close)(fd), saved = errno;
    if (ours)
        driver_closed();
    errno = saved;
    return result;
}
EXPORT(our_close, close);

/* Status */

#define LOCKED_GROUP 64109 /* in a range that distributions give to no one */

static bool nodes_are_locked(void)
{
    return is_planted(vgpu_run_get()->machine.plants, PLANT_LOCKED_NODES);
}

static int as_device(dev_t device, struct stat *status)
{
    if (device) {
        status->st_mode = S_IFCHR | (nodes_are_locked() ? 0660 : 0666);
        status->st_gid = nodes_are_locked() ? LOCKED_GROUP : status->st_gid;
        status->st_rdev = device;
        status->st_size = status->st_blocks = 0;
    }
    return 0;
}

static dev_t descriptor_device(int fd, const struct stat *status)
{
    const open_file *file = file_find_by_status(fd, status);
    return file ? file->device : path_device(status);
}

static int our_fstat(int fd, struct stat *out)
{
    return NEXT(fstat)(fd, out) ? -1 : as_device(descriptor_device(fd, out), out);
}
EXPORT(our_fstat, fstat);
EXPORT(our_fstat, fstat64);

static int our_fstatat(int directory, const char *path, struct stat *out, int flags)
{
    int result = NEXT(fstatat)(directory, REDIRECT(path), out, flags);
    if (result)
        return result;
    return as_device(path && *path ? path_device(out) : descriptor_device(directory, out), out);
}
EXPORT(our_fstatat, fstatat);
EXPORT(our_fstatat, fstatat64);

static int our_stat(const char *path, struct stat *out)
{
    return our_fstatat(AT_FDCWD, path, out, 0);
}
EXPORT(our_stat, stat);
EXPORT(our_stat, stat64);

static int our_lstat(const char *path, struct stat *out)
{
    return our_fstatat(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
}
EXPORT(our_lstat, lstat);
EXPORT(our_lstat, lstat64);

static int our_statx(int directory, const char *path, int flags, unsigned mask, struct statx *out)
{
    int result = NEXT(statx)(directory, REDIRECT(path), flags, mask, out);
    if (result)
        return result;
    struct stat status = {.st_dev = makedev(out->stx_dev_major, out->stx_dev_minor),
                          .st_ino = out->stx_ino};
    dev_t device = path && *path ? path_device(&status) : descriptor_device(directory, &status);
    if (device) {
        out->stx_mode = S_IFCHR | (nodes_are_locked() ? 0660 : 0666);
        out->stx_gid = nodes_are_locked() ? LOCKED_GROUP : out->stx_gid;
        out->stx_rdev_major = major(device);
        out->stx_rdev_minor = minor(device);
        out->stx_size = out->stx_blocks = 0;
    }
    return 0;
}
EXPORT(our_statx, statx);

/* Programs built against glibc before 2.33 call these. */

static int versioned_stat(int version, const char *path, struct stat *out)
{
    (void)version;
    return our_stat(path, out);
}
EXPORT(versioned_stat, __xstat);
EXPORT(versioned_stat, __xstat64);

static int versioned_lstat(int version, const char *path, struct stat *out)
{
    (void)version;
    return our_lstat(path, out);
}
EXPORT(versioned_lstat, __lxstat);
EXPORT(versioned_lstat, __lxstat64);

static int versioned_fstat(int version, int fd, struct stat *out)
{
    (void)version;
    return our_fstat(fd, out);
}
EXPORT(versioned_fstat, __fxstat);
EXPORT(versioned_fstat, __fxstat64);

static int versioned_fstatat(int version, int directory, const char *path, struct stat *out,
                             int flags)
{
    (void)version;
    return our_fstatat(directory, path, out, flags);
}
EXPORT(versioned_fstatat, __fxstatat);
EXPORT(versioned_fstatat, __fxstatat64);

static int our_faccessat(int directory, const char *path, int mode, int flags)
{
    return NEXT(faccessat)(directory, REDIRECT(path), mode, flags);
}
EXPORT(our_faccessat, faccessat);

static int our_access(const char *path, int mode)
{
    return our_faccessat(AT_FDCWD, path, mode, 0);
}
EXPORT(our_access, access);

static int our_eaccess(const char *path, int mode)
{
    return our_faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}
EXPORT(our_eaccess, eaccess);
EXPORT(our_eaccess, euidaccess);

static ssize_t our_getxattr(const char *path, const char *name, void *value, size_t size)
{
    return NEXT(getxattr)(REDIRECT(path), name, value, size);
}
EXPORT(our_getxattr, getxattr);

static ssize_t our_lgetxattr(const char *path, const char *name, void *value, size_t size)
{
    return NEXT(lgetxattr)(REDIRECT(path), name, value, size);
}
EXPORT(our_lgetxattr, lgetxattr);

/* Links. The fortified variants add a last argument, the buffer's size, which is not checked. */

static ssize_t our_readlinkat(int directory, const char *path, char *out, size_t size)
{
    return NEXT(readlinkat)(directory, REDIRECT(path), out, size);
}
EXPORT(our_readlinkat, readlinkat);
EXPORT(our_readlinkat, __readlinkat_chk);

static ssize_t our_readlink(const char *path, char *out, size_t size)
{
    return our_readlinkat(AT_FDCWD, path, out, size);
}
EXPORT(our_readlink, readlink);
EXPORT(our_readlink, __readlink_chk);

/* dlsym may find the oldest realpath, which cannot allocate its result. */
static char *our_realpath(const char *path, char *out)
{
    char buffer[PATH_MAX];
    char *resolved = NEXT(realpath)(REDIRECT(path), out ? out : buffer);
    if (!resolved)
        return NULL;
    path_conceal(resolved);
    return out ? out : strdup(resolved);
}
EXPORT(our_realpath, realpath);
EXPORT(our_realpath, __realpath_chk);

static char *our_canonicalize(const char *path)
{
    return our_realpath(path, NULL);
}
EXPORT(our_canonicalize, canonicalize_file_name);

/* Directories */

static int our_chdir(const char *path)
{
    return NEXT(chdir)(REDIRECT(path));
}
EXPORT(our_chdir, chdir);

static DIR *our_opendir(const char *path)
{
    return NEXT(opendir)(REDIRECT(path));
}
EXPORT(our_opendir, opendir);

static int our_scandir(const char *path, struct dirent ***out, int (*filter)(const struct dirent *),
                       int (*compare)(const struct dirent **, const struct dirent **))
{
    return NEXT(scandir)(REDIRECT(path), out, filter, compare);
}
EXPORT(our_scandir, scandir);
EXPORT(our_scandir, scandir64);

static void *glob_opendir(const char *path)
{
    return our_opendir(path);
}

static struct dirent *glob_readdir(void *directory)
{
    return readdir(directory);
}

static void glob_closedir(void *directory)
{
    closedir(directory);
}

/* glob calls libc's own functions unless it is given others. */
static int our_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *out)
{
    if (!(flags & GLOB_ALTDIRFUNC) &&
        (!strncmp(pattern, "/sys/", 5) || !strncmp(pattern, "/dev/", 5))) {
        flags |= GLOB_ALTDIRFUNC;
        out->gl_opendir = glob_opendir;
        out->gl_readdir = glob_readdir;
        out->gl_closedir = glob_closedir;
        out->gl_stat = our_stat;
        out->gl_lstat = our_lstat;
    }
    return NEXT(glob)(pattern, flags, on_error, out);
}
EXPORT(our_glob, glob);
EXPORT(our_glob, glob64);

/* Devices */

static int our_ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    /* Requests of the terminals' type include FIOCLEX and the like, which any file takes. */
    const open_file *file = _IOC_TYPE(request) == 'T' ? NULL : file_find(fd);
    if (!file)
        return NEXT(ioctl)(fd, request, argument);
    return set_errno(driver_ioctl(file, (unsigned)request, (uintptr_t)argument));
}
EXPORT(our_ioctl, ioctl);

static void *our_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (flags & MAP_ANONYMOUS || !file_find(fd))
        return libc_mmap(address, size, protection, flags, fd, offset);
    int result = driver_mmap(&address, size, protection, flags, fd, (uint64_t)offset);
    return set_errno(result) ? MAP_FAILED : address;
}
EXPORT(our_mmap, mmap);
EXPORT(our_mmap, mmap64);
