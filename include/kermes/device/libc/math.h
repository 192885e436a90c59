/* <math.h> for kernels in C. */
#include <kermes/device/math.h>
