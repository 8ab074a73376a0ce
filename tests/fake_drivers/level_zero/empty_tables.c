/* The loader refuses a driver that lacks any table, even one that nothing here needs. */
#include "../harness.h"

#define EMPTY(name)                                            \
    EXPORTED int name##ProcAddrTable(int version, void *table) \
    {                                                          \
        (void)version, (void)table;                            \
        return 0;                                              \
    }

EMPTY(zeGetDeviceExp)
EMPTY(zeGetImage)
EMPTY(zeGetImageExp)
EMPTY(zeGetEventExp)
EMPTY(zeGetKernelExp)
EMPTY(zeGetSampler)
EMPTY(zeGetPhysicalMem)
EMPTY(zeGetVirtualMem)
EMPTY(zeGetFabricVertexExp)
EMPTY(zeGetFabricEdgeExp)
EMPTY(zesGetDriver)
EMPTY(zesGetDevice)
EMPTY(zesGetScheduler)
EMPTY(zesGetPerformanceFactor)
EMPTY(zesGetPower)
EMPTY(zesGetFrequency)
EMPTY(zesGetEngine)
EMPTY(zesGetStandby)
EMPTY(zesGetFirmware)
EMPTY(zesGetMemory)
EMPTY(zesGetFabricPort)
EMPTY(zesGetTemperature)
EMPTY(zesGetPsu)
EMPTY(zesGetFan)
EMPTY(zesGetLed)
EMPTY(zesGetRas)
EMPTY(zesGetDiagnostics)
EMPTY(zetGetDevice)
EMPTY(zetGetContext)
EMPTY(zetGetCommandList)
EMPTY(zetGetModule)
EMPTY(zetGetKernel)
EMPTY(zetGetMetricGroup)
EMPTY(zetGetMetricGroupExp)
EMPTY(zetGetMetric)
EMPTY(zetGetMetricStreamer)
EMPTY(zetGetMetricQueryPool)
EMPTY(zetGetMetricQuery)
EMPTY(zetGetTracerExp)
EMPTY(zetGetDebug)
