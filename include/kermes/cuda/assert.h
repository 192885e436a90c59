#include <kermes/device/libc/assert.h>
