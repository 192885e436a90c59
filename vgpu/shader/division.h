/* The steps of division and of argument reduction. Those with `wide` serve fp32 and fp64. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sets bit `lane` of `*mask` if the quotient will need scaling back. */
double division_scale(double value, double denominator, double numerator, bool wide, uint32_t *mask,
                      unsigned lane);
float division_fuse(float a, float b, float quotient, bool scale_back);
double division_fuse64(double a, double b, double quotient, bool scale_back);
double division_fix(double quotient, double denominator, double numerator, bool wide);
double two_over_pi_segment(double value, uint32_t segment);
