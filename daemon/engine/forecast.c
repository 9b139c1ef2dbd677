// SPDX-License-Identifier: GPL-2.0
#include "engine/forecast.h"

#include "engine/uprobe.h"

const char *forecast_direct(const struct function *function, enum probe_level level)
{
	const char *refusal = function->uncountable ?: function->direct_uncountable;

	if (refusal || level != PROBE_TIME)
		return refusal;
	return function->untimable ?: function->direct_untimable;
}

const char *forecast_patch(const struct engine *engine, const struct function *function,
			   enum probe_level level)
{
	return forecast_direct(function, level) ?:
		       (engine->objection ? engine->objection(function, level) : NULL);
}

const char *forecast_refusal(const struct attachment *attachment, const struct probe *probe)
{
	if (probe->wanted <= probe->level)
		return NULL;
	if (probe->image->in_kernel)
		return NULL;
	return attachment->engine->patches_code ?
		       forecast_patch(attachment->engine, probe->function, probe->wanted) :
		       uprobe_refusal(attachment, probe);
}
