"""Names of the modules and attributes that the application imports lazily."""

WORKER_MODULES = (
    "pandas",
    "scipy.special",
    "evidencelab.data.readers.load",
    "evidencelab.workers.jobs",
)
LIBRARY_MODULES = (
    "pandas",
    "evidencelab.data.readers.load",
    "evidencelab.workers.jobs",
    "evidencelab.figures.builders.registry",
    "evidencelab.reports.tables.registry",
)
HISTORY_MODULE = "evidencelab.history.store"
WINDOW_MODULES = (
    "evidencelab.app.views.base_tab",
    "evidencelab.app.views.table_view",
    "evidencelab.app.transfer.data_loader",
    "evidencelab.app.history.autosave",
    "evidencelab.app.history.page",
    "evidencelab.app.transfer.export_actions",
    "evidencelab.app.study_page",
)
TAB_CLASSES = {
    "data": "evidencelab.app.tabs.data.tab:DataTab",
    "fit": "evidencelab.app.tabs.exploration.fit_tab:FitTab",
    "evidence": "evidencelab.app.tabs.exploration.evidence_tab:EvidenceTab",
    "compare": "evidencelab.app.tabs.compare.tab:CompareTab",
    "checks": "evidencelab.app.tabs.checks_tab:ChecksTab",
    "inputs": "evidencelab.app.tabs.inputs.tab:InputsTab",
    "predict": "evidencelab.app.tabs.predict_tab:PredictTab",
}
EXPORT_FUNCTIONS = {
    "report": "evidencelab.reports.exporting:export_report",
    "table": "evidencelab.reports.exporting:export_table",
    "all": "evidencelab.reports.exporting:export_all",
    "script": "evidencelab.reports.documents.script:save_script",
}
