name: napari-mvh
display_name: MVH slide analysis
categories: [Annotation, Segmentation, Visualization]
contributions:
  commands:
    - id: napari-mvh.analyse_panel
      title: Analyse a slide
      python_name: napari_mvh.gui.analyse_panel:AnalysePanel
    - id: napari-mvh.train_panel
      title: Train a model
      python_name: napari_mvh.gui.train.train_panel:TrainPanel
    - id: napari-mvh.adapt_panel
      title: Adapt an encoder
      python_name: napari_mvh.gui.train.adapt_panel:AdaptPanel
    - id: napari-mvh.reader
      title: Open a whole-slide image, its annotations or its results
      python_name: napari_mvh.gui.plugin.reader:get_reader
    - id: napari-mvh.write_rois
      title: Save ROIs for QuPath
      python_name: napari_mvh.gui.plugin.writer:write_rois
    - id: napari-mvh.phantom
      title: Open the synthetic phantom
      python_name: napari_mvh.gui.plugin.samples:phantom
    - id: napari-mvh.lymph_node
      title: Open a real lymph node
      python_name: napari_mvh.gui.plugin.samples:lymph_node
  widgets:
    - command: napari-mvh.analyse_panel
      display_name: Analyse a slide
      tabify: true
    - command: napari-mvh.train_panel
      display_name: Train a model
      tabify: true
    - command: napari-mvh.adapt_panel
      display_name: Adapt an encoder
      tabify: true
  readers:
    - command: napari-mvh.reader
      accepts_directories: true
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.qptiff", "*.ndpi", "*.scn", "*.bif", "*.mrxs", "*.vms", "*.vmu",
         "*.svslide", "*.czi", "*.vsi", "*.isyntax", "*.i2syntax", "*.zarr", "*.tf2", "*.tf8", "*.dcm", "*.png", "*.jpg",
         "*.jpeg", "*.geojson", "*.json", "*.xml", "*.ndpa", "*.annotations", "*.mvhcase", "*.gz", "*.zip"]
  writers:
    - command: napari-mvh.write_rois
      display_name: QuPath GeoJSON
      layer_types: [shapes]
      filename_extensions: [.geojson]
  sample_data:
    - command: napari-mvh.phantom
      key: phantom
      display_name: Phantom (synthetic)
    - command: napari-mvh.lymph_node
      key: lymph-node
      display_name: Lymph node (CAMELYON16; asks before downloading)
