/* Each task's own figures, drawn from its inputs and from the page's stored result. */
#pragma once

#include "job/tasks/figure_inputs.h"
#include "report/page.h"

void rf_draw_projection(rf_page *page, rf_project_figure_inputs inputs);         /* projection.c */
void rf_draw_registration(rf_page *page, rf_register_figure_inputs inputs);      /* registration.c */
void rf_draw_bodies(rf_page *page, rf_track_figure_inputs inputs);               /* bodies.c */
void rf_draw_reconstruction(rf_page *page, rf_reconstruct_figure_inputs inputs); /* reconstruction.c */
void rf_draw_scanner(rf_page *page, rf_reconstruct_figure_inputs inputs);   /* scanner.c, a part of that */
void rf_draw_calibration(rf_page *page, rf_calibrate_figure_inputs inputs); /* calibration.c */
void rf_draw_alignment(rf_page *page, rf_align_figure_inputs inputs);       /* clouds.c */
void rf_draw_preparation(rf_page *page, rf_prepare_figure_inputs inputs);   /* clouds.c */
void rf_draw_graph(rf_page *page, rf_adjust_figure_inputs inputs);          /* graph.c */
void rf_draw_plan(rf_page *page);                                           /* plan.c */
